package chaos

import (
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/api"
)

func TestVacuousRuns(t *testing.T) {
	e := sound()
	e.Events = append(e.Events, event{Message: loggedElection})
	e.Submissions[plain].Until = 101 * sec
	e.NoQuorum = []span{{10 * sec, 11 * sec}, {95 * sec, 105 * sec}} // One is brief, and in the other the pool answered.
	want := []string{
		"faults on the leader", "elections", "quorums lost", "nodes unreachable", "attempts lost", "fenced kills",
		"gangs restarted", "service changes acknowledged", "planned instances succeeded", "triggered instances succeeded",
		"attempts reclaimed", "attempts preempted or reclaimed", "resizes", "voters replaced", "keepers upgraded",
	}
	if got := missed(e); !slices.Equal(got, want) {
		t.Errorf("a quiet run missed %q, want %q", got, want)
	}

	e.Faults, e.NoQuorum, e.Unreachable = []injection{{Kind: isolate, Node: "a", Leader: "a"}}, []span{{110 * sec, 120 * sec}}, 1
	e.Events = append(e.Events, event{Message: loggedElection}, event{Message: loggedDemotion}, event{Message: loggedUpgrade})
	e.Jobs[fenced].Tasks = append(e.Jobs[fenced].Tasks, api.Task{Reason: api.ReasonLost, Message: "its lease ran out"})
	e.Events = append(e.Events, event{Message: "job 3 (user: root) resource adjusted: cpu=1->4"})
	e.lose()
	e.addGang()
	e.addService()
	e.addWorkflows()
	e.evict(plain, flatQueue)
	e.evict(dependant, rankedQueue)
	if got := missed(e); got != nil {
		t.Errorf("an eventful run missed %q", got)
	}
	got := strings.Join(strings.Fields(summary(e, []violation{{Rule: "crash"}}, 90*sec)), " ")
	for _, want := range []string{"isolate 1 split 0", "jobs acknowledged 6", "attempts lost 1 fenced kills 1", "violations 1 crash 1 time 1m30s"} {
		if !strings.Contains(got, want) {
			t.Errorf("the summary %q lacks %q", got, want)
		}
	}
}
