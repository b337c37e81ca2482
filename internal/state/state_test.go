package state

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/fit"
)

func mustApply(t testing.TB, s *State, commands ...Command) {
	t.Helper()
	if err := s.ApplyBatch(Batch{max(s.Now, 1), commands}); err != nil {
		t.Fatal(err)
	}
}

func snapshot(t testing.TB, s *State) []byte {
	t.Helper()
	var b bytes.Buffer
	if _, err := s.WriteTo(&b); err != nil {
		t.Fatal(err)
	}
	return b.Bytes()
}

func submit(s *State, job api.Job) *Submit {
	job.Command = []string{"true"}
	spec, env := NewSpec(&job)
	return &Submit{Spec: spec, Env: s.NewEnv(spec, env), Owner: User{Name: "u", UID: 1}}
}

func twoCPUs() *RegisterNode {
	return &RegisterNode{ID: "n", Host: Host{Name: "n", CPUs: []CPU{{ID: 0}, {ID: 1, Core: 1}}, Mem: api.GiB}}
}

func TestPositionsAgainstAMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var set Positions
		model := map[int]bool{}
		for _, p := range rapid.SliceOf(rapid.IntRange(-20, 20)).Draw(t, "steps") {
			if p >= 0 {
				set.Add(p)
				model[p] = true
			} else {
				set.Remove(-p)
				delete(model, -p)
			}
			if got, want := slices.Collect(set.All()), slices.Sorted(maps.Keys(model)); !slices.Equal(got, want) || !slices.Equal(set, union(set)) {
				t.Fatalf("got %v, want %v in the fewest runs", set, want)
			}
		}
		var other Positions
		for _, p := range rapid.SliceOf(rapid.IntRange(0, 20)).Draw(t, "other") {
			other.Add(p)
		}
		both, sum, rest := set.common(other), slices.Clone(set), slices.Clone(set)
		sum.addAll(other)
		rest.removeAll(other)
		for p := range 22 {
			if a, b := model[p], other.Has(p); both.Has(p) != (a && b) || sum.Has(p) != (a || b) || rest.Has(p) != (a && !b) {
				t.Fatalf("%v and %v: common %v, sum %v, rest %v", set, other, both, sum, rest)
			}
		}
	})
}

func TestMillionIndexesAreOneSmallRecord(t *testing.T) {
	array, err := api.ParseArray("1-2000000:2")
	if err != nil {
		t.Fatal(err)
	}
	s := New()
	mustApply(t, s, twoCPUs(), submit(s, api.Job{Array: array}))
	for p := range 1000 {
		mustApply(t, s, &Start{Job: 1, Position: p, Node: "n", Grant: fit.Grant{CPUs: fit.NewCPUSet(0)}}, &End{Job: 1, Position: p, Attempt: 1, Node: "n"})
	}
	if got, want := s.Job(1).Counts(), (api.Counts{Pending: 999_000, Succeeded: 1000}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if size := len(snapshot(t, s)); size > 600 {
		t.Errorf("the whole state takes %d bytes", size)
	}
}

func TestEqualEnvironmentsAreStoredOnce(t *testing.T) {
	s, job := New(), api.Job{Env: map[string]string{"KEY": "needle"}}
	for range 3 {
		mustApply(t, s, submit(s, job))
	}
	if n := bytes.Count(snapshot(t, s), []byte("needle")); n != 1 || submit(s, job).Env != nil {
		t.Errorf("stored %d times, and a further job logs %q", n, submit(s, job).Env)
	}
	for id := range api.JobID(3) {
		mustApply(t, s, &Cancel{Job: id + 1}, &Delete{Job: id + 1})
	}
	if bytes.Contains(snapshot(t, s), []byte("needle")) {
		t.Error("the environment outlives its jobs")
	}
}

func TestWrongDecisionsAreRefusedWithoutEffect(t *testing.T) {
	s := New()
	mustApply(t, s, twoCPUs(), submit(s, api.Job{}), submit(s, api.Job{}), submit(s, api.Job{Resources: api.Resources{Mem: api.GiB}}),
		submit(s, api.Job{After: []api.After{{Job: api.JobRef{ID: 1}}}}), &Start{Job: 1, Node: "n", Grant: fit.Grant{CPUs: fit.NewCPUSet(0)}})
	before, free := snapshot(t, s), fit.NewCPUSet(1)
	for name, c := range map[string]Command{
		"a task that runs":         &Start{Job: 1, Node: "n", Grant: fit.Grant{CPUs: free}},
		"an owned CPU":             &Start{Job: 2, Node: "n", Grant: fit.Grant{CPUs: fit.NewCPUSet(0)}},
		"a CPU that is not there":  &Start{Job: 2, Node: "n", Grant: fit.Grant{CPUs: fit.NewCPUSet(2)}},
		"no CPU":                   &Start{Job: 2, Node: "n"},
		"an unknown node":          &Start{Job: 2, Node: "m", Grant: fit.Grant{CPUs: free}},
		"an unknown task":          &Start{Job: 2, Position: 1, Node: "n", Grant: fit.Grant{CPUs: free}},
		"too much memory":          &Start{Job: 3, Node: "n", Grant: fit.Grant{CPUs: free}},
		"an open dependency":       &Start{Job: 4, Node: "n", Grant: fit.Grant{CPUs: free}},
		"another attempt's end":    &End{Job: 1, Attempt: 2, Node: "n"},
		"an end from another node": &End{Job: 1, Attempt: 1, Node: "m"},
		"an unknown dependency":    submit(s, api.Job{Env: map[string]string{"A": "b"}, After: []api.After{{Job: api.JobRef{ID: 9}}}}),
	} {
		if err := s.Apply(5, c); err == nil || !bytes.Equal(snapshot(t, s), before) {
			t.Fatalf("%s: error %v, or the state has changed", name, err)
		}
	}
}

func TestReceiptsExpire(t *testing.T) {
	s := New()
	for i, at := range []time.Duration{1, receiptAge / 2, receiptAge + 1} {
		if err := s.Apply(Time(at), &Receipt{Key: RequestKey{7, uint64(i)}, Answer: []byte("ok")}); err != nil {
			t.Fatal(err)
		}
	}
	_, first := s.Answer(RequestKey{7, 0})
	if second, _ := s.Answer(RequestKey{7, 1}); first || string(second) != "ok" {
		t.Errorf("the first is kept: %v; the second is %q", first, second)
	}
}

func TestUnknownDataIsRefused(t *testing.T) {
	encode := func(v map[int]any) []byte {
		data, err := codec().enc.Marshal(v)
		if err != nil {
			t.Fatal(err)
		}
		return data
	}
	entry := func(data []byte) error { _, err := DecodeBatch(data); return err }
	read := func(data []byte) error { _, err := Read(bytes.NewReader(data)); return err }
	whole := snapshot(t, New())
	for _, tt := range []struct {
		err  error
		want string
	}{
		{entry(encode(map[int]any{1: Format + 1, 9: "new"})), "upgrade"},
		{entry(encode(map[int]any{1: Format, 3: []any{[]any{len(commandsByNumber()), map[int]int{}}}})), "is unknown"},
		{entry(encode(map[int]any{1: Format, 3: []any{[]any{0, map[int]int{99: 1}}}})), "unknown field"},
		{read(encode(map[int]any{1: Format + 1})), "upgrade"},
		{read(whole[:len(whole)-3]), "cannot be read"},
	} {
		if tt.err == nil || !strings.Contains(tt.err.Error(), tt.want) {
			t.Errorf("got %v, want an error with %q", tt.err, tt.want)
		}
	}
}

// A command's place in the table is its number in every stored log.
func TestCommandNumbersAreFixed(t *testing.T) {
	const want = "Submit Update Hold Pause Cancel Retry Delete Start Began End Evict RegisterNode MarkSilent DrainNode LabelNode RemoveNode Policy Receipt MarkStuck NewEpoch " +
		"SetQueue CloseQueue DeleteQueue Promise Claim StartGang Reservation DeleteReservation " +
		"Balancer DeleteBalancer SetService ScaleService DeleteService SettleService AddReplica StopReplica RankReplica ReplicaUp Want Resize " +
		"SetWorkflow SteerWorkflow DeleteWorkflows Tell AddInstances BeginInstance MarkInstance MarkLate StartStep MarkStep PassOver PruneInstances"
	var names []string
	for _, newCommand := range commandsByNumber() {
		names = append(names, strings.TrimPrefix(fmt.Sprintf("%T", newCommand()), "*state."))
	}
	if got := strings.Join(names, " "); !strings.HasPrefix(got, want) {
		t.Errorf("got %s", got)
	}
}
