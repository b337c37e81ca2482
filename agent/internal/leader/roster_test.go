package leader

import (
	"fmt"
	"reflect"
	"testing"

	"github.com/muster/muster/internal/fit"
	"github.com/muster/muster/internal/limit"
	"github.com/muster/muster/internal/state"
	"github.com/muster/muster/internal/wire"
)

func TestRosterOfInterleavedMembers(t *testing.T) {
	got := rostersOf([]state.Seat{
		{Position: 0, Node: "2", Name: "y", Address: "10.0.0.2", GPUs: fit.NewCPUSet(2, 3)},
		{Position: 1, Node: "1", Name: "x"},
		{Position: 2, Node: "2", Name: "y", Address: "10.0.0.2", GPUs: fit.NewCPUSet(0)},
	}, 7, []state.Role{{Tasks: 1}, {Tasks: 3}, {Tasks: 1}})["2"]
	want := &wire.Roster{
		Size: 3, Master: "10.0.0.2", Port: 7, Nodes: "y,x", Hostfile: "10.0.0.2 slots=2\nx slots=1\n", Local: []int{0, 2}, GPUs: []int{2, 3, 0},
		RoleHosts: []string{"10.0.0.2", "x,10.0.0.2", ""},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func BenchmarkRostersOfTheLargestGang(b *testing.B) {
	seats := make([]state.Seat, limit.GangTasks)
	for i := range seats {
		name := fmt.Sprint("node", i)
		seats[i] = state.Seat{Position: i, Node: state.NodeID(name), Name: name}
	}
	for b.Loop() {
		rostersOf(seats, 1, nil)
	}
}
