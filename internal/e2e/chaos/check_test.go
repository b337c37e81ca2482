package chaos

import (
	"slices"
	"testing"
	"time"

	"github.com/muster/muster/api"
)

const sec = time.Second

// The jobs of sound, in its order. Each has the id after its place.
const (
	plain = iota
	dependant
	fenced
	cancelled
	failing
)

// sound is the evidence of a pool that did well. Node e was lost at 120s, under a fenced task.
func sound() *evidence {
	e := &evidence{Booted: time.Unix(0, 0), Digests: map[string]string{"a": "x", "b": "x", "c": "x"}}
	for i, role := range []api.NodeRole{api.RoleLeader, api.RoleVoter, api.RoleVoter, api.RoleMember, api.RoleMember} {
		e.Nodes = append(e.Nodes, api.Node{Name: string(rune('a' + i)), Status: &api.NodeStatus{State: api.NodeReady, Role: role}})
	}
	e.loseNode("e", 120*sec)
	add := func(s submission, end api.Task, a attempt) {
		s.From, s.Answer, s.ID, s.Tasks = 100*sec, acknowledged, api.JobID(len(e.Jobs)+1), 1
		a.Name, a.Job, a.Seen = s.Name, s.ID, max(a.Seen, a.Ended)
		end.Attempt, end.Node = a.Number, a.Node
		status := api.JobStatus{State: end.State, Counts: api.Counts{Succeeded: 1}, Ended: e.Booted.Add(a.Seen)}
		e.Submissions, e.Attempts = append(e.Submissions, s), append(e.Attempts, a)
		e.Jobs = append(e.Jobs, job{s.ID, s.Name, status, []api.Task{end}})
	}
	well := api.Task{State: api.Succeeded}
	add(submission{Name: "plain"}, well, attempt{Number: 1, Node: "a", Started: 101 * sec, Ended: 130 * sec})
	add(submission{Name: "dependant", After: "plain"}, well, attempt{Number: 1, Node: "b", Started: 131 * sec, Ended: 132 * sec})
	add(submission{Name: "fenced", Fenced: true, Retries: 1}, well, attempt{Number: 2, Node: "c", Started: 121 * sec, Ended: 140 * sec})
	add(submission{Name: "cancelled", Cancel: &request{span: span{From: 110 * sec}, Answer: acknowledged}},
		api.Task{State: api.Cancelled}, attempt{Number: 1, Node: "d", Started: 101 * sec, Seen: 110 * sec})
	add(submission{Name: "failing"}, api.Task{State: api.Failed, Reason: api.ReasonExit, ExitCode: new(3)},
		attempt{Number: 1, Node: "d", Started: 101 * sec, Ended: 130 * sec, Exit: 3})
	e.Attempts = append(e.Attempts, attempt{Name: "fenced", Job: fenced + 1, Number: 1, Node: "e", Started: 101 * sec, Seen: 119 * sec})
	return e
}

func (e *evidence) runAgain(which, number int) {
	a := e.Attempts[which]
	a.Number, a.Started, a.Seen, a.Ended = number, a.Seen+sec, a.Seen+2*sec, a.Seen+2*sec
	e.Attempts = append(e.Attempts, a)
}

// lose has the pool call the failing job lost, at 130s on d.
func (e *evidence) lose() { e.Jobs[failing].Tasks[0].Reason = api.ReasonLost }

// kill also takes away the end that it wrote.
func (e *evidence) kill() { e.lose(); e.Attempts[failing].Ended = 0 }

func (e *evidence) inject(kind faultKind, node string, at instant) {
	e.Faults = append(e.Faults, injection{span: span{at, at + sec}, Kind: kind, Node: node})
}

func (e *evidence) loseNode(node string, at instant) {
	e.inject(isolate, node, at-lostAfter)
	e.Events = append(e.Events, event{At: at, Message: loggedLostNode, Node: node})
}

// evict puts an attempt that was evicted before a job's only one.
func (e *evidence) evict(which int, queue string) {
	a, j := &e.Attempts[which], &e.Jobs[which]
	first := *a
	first.Seen, first.Ended, first.Exit = a.Started, 0, 0
	a.Number, a.Started, j.Tasks[0].Attempt, e.Submissions[which].Queue = 2, a.Started+1, 2, queue
	j.Tasks = slices.Insert(j.Tasks, 0, api.Task{Attempt: 1, Node: a.Node, State: api.Failed, Reason: api.ReasonEvicted})
	e.Attempts = append(e.Attempts, first)
}

// addGang adds one of two members, whose first run ended when its first member failed. It returns their attempts, run by run.
func (e *evidence) addGang() []attempt {
	id, well := api.JobID(len(e.Jobs)+1), api.Task{Attempt: 2, State: api.Succeeded}
	e.Submissions = append(e.Submissions, submission{request: request{span: span{From: 100 * sec}, Answer: acknowledged}, Name: "gang", ID: id, Tasks: 2, Retries: 1, Gang: true})
	e.Jobs = append(e.Jobs, job{id, "gang", api.JobStatus{State: api.Succeeded, Counts: api.Counts{Succeeded: 2}}, []api.Task{well, well}})
	e.Jobs[id-1].Tasks[1].Index = 1
	for _, a := range []attempt{
		{Number: 1, Node: "a", Started: 101 * sec, Seen: 110 * sec, Ended: 110 * sec, Exit: 3},
		{Number: 1, Node: "b", Started: 101 * sec, Seen: 111 * sec, Index: 1},
		{Number: 2, Node: "a", Started: 112 * sec, Seen: 115 * sec, Ended: 115 * sec},
		{Number: 2, Node: "b", Started: 112 * sec, Seen: 115 * sec, Ended: 115 * sec, Index: 1},
	} {
		a.Name, a.Job, a.Told = "gang", id, roster{Size: 2, Nodes: "a,b"}
		e.Attempts = append(e.Attempts, a)
	}
	return e.Attempts[len(e.Attempts)-4:]
}

// addService adds one that was applied with 1 replica and then with 2, which run.
func (e *evidence) addService() *service {
	for replicas := 1; replicas <= 2; replicas++ {
		at := instant(replicas) * sec
		e.ServiceChanges = append(e.ServiceChanges, serviceChange{request{span: span{at, at + 1}, Answer: acknowledged}, "web", replicas})
	}
	e.Services = []service{{"web", 2, api.ServiceStatus{State: api.ServiceRunning, Ready: 2}, 2}}
	return &e.Services[0]
}

var causeless = []string{"false failure", "needless kill"}

type checkCase struct {
	name   string
	change func(e *evidence)
	want   []string
}

var checkCases = []checkCase{
	{"nothing is wrong", func(*evidence) {}, nil},
	{"an unanswered submission made a job", func(e *evidence) { e.Submissions[plain].Answer, e.Submissions[plain].ID = unanswered, 0 }, nil},
	{"an unanswered submission made none", func(e *evidence) {
		e.Submissions = append(e.Submissions, submission{request: request{Answer: unanswered}, Name: "other"})
	}, nil},
	{"a submission was refused", func(e *evidence) { e.Submissions[plain].Answer = refused }, []string{"refused"}},
	{"an acknowledged job is gone", func(e *evidence) {
		e.Submissions = append(e.Submissions, submission{request: request{Answer: acknowledged}, Name: "other", ID: 9})
	}, []string{"lost job"}},
	{"an unanswered job ran and is gone", func(e *evidence) {
		e.Submissions[failing].Answer, e.Jobs = unanswered, e.Jobs[:failing]
	}, []string{"lost job"}},
	{"a job still runs", func(e *evidence) { e.Jobs[cancelled].Status.State = api.Running }, []string{"unfinished job"}},
	{"a job ended without one of its tasks", func(e *evidence) { e.Submissions[failing].Tasks = 2 }, []string{"unfinished job"}},
	{"a submission made two jobs", func(e *evidence) {
		e.Jobs = append(e.Jobs, e.Jobs[cancelled])
		e.Jobs[len(e.Jobs)-1].ID = 9
	}, []string{"duplicate job"}},
	{"two clients were told one id", func(e *evidence) { e.Submissions[failing].ID = 1 }, []string{"lost job", "reused id"}},

	{"a service has its replicas", func(e *evidence) { e.addService() }, nil},
	{"a replica is missing", func(e *evidence) { e.addService().Status.Ready = 1 }, []string{"wrong replicas"}},
	{"a replica that was given up lives on", func(e *evidence) { e.addService().Processes = 3 }, []string{"wrong replicas"}},
	{"a service is gone", func(e *evidence) { e.addService(); e.Services = nil }, []string{"wrong replicas"}},
	{"a service's last change was undone", func(e *evidence) {
		v := e.addService()
		v.Replicas, v.Status.Ready, v.Processes = 1, 1, 1
	}, []string{"wrong replicas"}},

	{"a cancelled job succeeded", func(e *evidence) { e.Submissions[plain].Cancel = &request{Answer: acknowledged} }, []string{"wrong cancel"}},
	{"an unanswered cancel had no effect", func(e *evidence) { e.Submissions[plain].Cancel = &request{Answer: unanswered} }, nil},
	{"an unanswered cancel had one", func(e *evidence) { e.Submissions[cancelled].Cancel.Answer = unanswered }, nil},
	{"a refused cancel had one", func(e *evidence) { e.Submissions[cancelled].Cancel.Answer = refused }, []string{"wrong cancel", "needless kill"}},
	{"a task died long before its cancel", func(e *evidence) { e.Submissions[cancelled].Cancel.From = 120 * sec }, []string{"needless kill"}},
	{"a failure cancelled its dependant", func(e *evidence) {
		e.Submissions[cancelled].Cancel, e.Submissions[cancelled].After = nil, "failing"
		e.Attempts = slices.Delete(e.Attempts, cancelled, cancelled+1)
	}, nil},
	{"a success cancelled its dependant", func(e *evidence) { e.Jobs[dependant].Status.State = api.Cancelled }, []string{"wrong cancel"}},
	{"a dependant started early", func(e *evidence) { e.Attempts[dependant].Started = 129 * sec }, []string{"early dependant"}},
	{"a dependant followed a failure", func(e *evidence) { e.Submissions[dependant].After = "failing" }, []string{"early dependant"}},

	{"a task without retries ran twice", func(e *evidence) { e.runAgain(failing, 2) }, []string{"too many runs"}},
	{"a task ran past its retries", func(e *evidence) { e.runAgain(fenced, 3) }, []string{"too many runs"}},
	{"an attempt started twice", func(e *evidence) { e.runAgain(plain, 1) }, []string{"too many runs", "repeated attempt"}},
	{"an attempt with retries to spare started twice", func(e *evidence) {
		e.Submissions[plain].Retries = 5
		e.runAgain(plain, 1)
	}, []string{"repeated attempt"}},
	{"a fenced task found its lock taken", func(e *evidence) { e.Attempts[fenced].Rival = true }, []string{"fenced twice"}},
	{"a fenced task outlived its successor's start", func(e *evidence) { e.Attempts[len(e.Jobs)].Seen = 122 * sec }, []string{"fenced twice"}},
	{"an unfenced task did both", func(e *evidence) {
		e.Submissions[fenced].Fenced, e.Attempts[fenced].Rival, e.Attempts[len(e.Jobs)].Seen = false, true, 122*sec
	}, nil},

	{"a success wrote no end", func(e *evidence) { e.Attempts[fenced].Ended = 0 }, []string{"false success"}},
	{"a success wrote a failure", func(e *evidence) { e.Attempts[dependant].Exit = 3 }, []string{"false success"}},
	{"another attempt wrote the success", func(e *evidence) { e.Jobs[fenced].Tasks[0].Attempt = 1 }, []string{"false success"}},
	{"an exit code was invented", func(e *evidence) { e.Attempts[failing].Exit = 0 }, []string{"false failure"}},
	{"a task failed with retries left", func(e *evidence) { e.Submissions[failing].Retries = 1 }, []string{"false failure"}},
	{"a task failed to start", func(e *evidence) { e.Jobs[failing].Tasks[0].Reason = api.ReasonStartFailed }, []string{"false failure"}},
	{"an end was mislaid", (*evidence).lose, []string{"false failure"}},
	{"a task was killed", (*evidence).kill, causeless},
	{"a task went with its keeper", func(e *evidence) { e.kill(); e.inject(killKeeper, "d", 130*sec) }, nil},
	{"a task went with its lost node", func(e *evidence) { e.kill(); e.loseNode("d", 125*sec) }, nil},
	{"a healthy node was lost while the leader was stopped", func(e *evidence) {
		e.kill()
		e.loseNode("d", 125*sec)
		e.Faults = nil
		e.inject(stopAgent, "a", 120*sec)
	}, causeless},
	{"a task went with its agent", func(e *evidence) { e.kill(); e.inject(killAgent, "d", 130*sec) }, causeless},
	{"a task went with another's keeper", func(e *evidence) { e.kill(); e.inject(killKeeper, "a", 130*sec) }, causeless},
	{"the keeper was killed at other times", func(e *evidence) {
		e.kill()
		e.inject(killKeeper, "d", 90*sec)
		e.inject(killKeeper, "d", 140*sec)
	}, causeless},
	{"the node was lost at other times", func(e *evidence) { e.kill(); e.loseNode("d", 99*sec); e.loseNode("d", 140*sec) }, causeless},
	{"a success was retried", func(e *evidence) { e.Submissions[plain].Retries = 1; e.runAgain(plain, 2) }, []string{"needless retry"}},
	{"a success on a lost node was retried", func(e *evidence) {
		e.Submissions[plain].Retries = 1
		e.runAgain(plain, 2)
		e.loseNode("a", 130*sec)
	}, nil},

	{"an evicted task ran again", func(e *evidence) { e.evict(plain, flatQueue) }, nil},
	{"a task was evicted from a queue that forbids it", func(e *evidence) { e.evict(plain, "") }, []string{"too many runs", "needless kill"}},
	{"an evictable task was killed otherwise", func(e *evidence) {
		e.evict(plain, flatQueue)
		e.Jobs[plain].Tasks[0].Reason = api.ReasonSignal
	}, []string{"too many runs", "needless kill"}},
	{"an eviction used a retry", func(e *evidence) { e.evict(failing, flatQueue); e.Submissions[failing].Retries = 1 }, []string{"false failure"}},
	{"an eviction failed a task", func(e *evidence) {
		e.Submissions[failing].Queue, e.Jobs[failing].Tasks[0].Reason = flatQueue, api.ReasonEvicted
	}, []string{"false failure"}},

	{"a member's failure restarted its gang", func(e *evidence) { e.addGang() }, nil},
	{"a member's loss did", func(e *evidence) {
		run := e.addGang()
		run[0].Ended, run[0].Exit = 0, 0
		e.inject(killKeeper, "a", 110*sec)
	}, nil},
	{"a whole gang was restarted", func(e *evidence) { e.addGang()[0].Exit = 0 }, []string{"needless kill", "needless retry"}},
	{"members were told different things", func(e *evidence) { e.addGang()[3].Told.Master = "b:1" }, []string{"split gang"}},
	{"a gang ran short of a member", func(e *evidence) { run := e.addGang(); run[2].Told.Size, run[3].Told.Size = 1, 1 }, []string{"split gang"}},
	{"two runs of a gang overlapped", func(e *evidence) { e.addGang()[1].Seen = 113 * sec }, []string{"split gang"}},

	{"a process is left", func(e *evidence) { e.Leftovers = []string{"process 7"} }, []string{"left behind"}},
	{"a booking is left", func(e *evidence) { e.Nodes[3].Status.Booked.Mem = 1 }, []string{"left behind"}},
	{"an agent exited", func(e *evidence) { e.Crashes = []string{"exit 1"} }, []string{"crash"}},
	{"nobody led between faults", func(e *evidence) { e.Stalls = []span{{sec, 61 * sec}} }, []string{"unhealed"}},
	{"a node stays away", func(e *evidence) { e.Nodes[4].Status.State = api.NodeUnreachable }, []string{"unhealed"}},
	{"a voter is missing", func(e *evidence) { e.Nodes[2].Status.Role = api.RoleMember }, []string{"unhealed"}},
	{"a digest differs", func(e *evidence) { e.Digests["c"] = "y" }, []string{"replicas differ"}},
	{"a voter has no digest", func(e *evidence) { delete(e.Digests, "c") }, []string{"replicas differ"}},
	{"a former voter lags", func(e *evidence) { e.Digests["d"] = "y" }, nil},
}

func TestCheck(t *testing.T) {
	broken := map[string]bool{}
	for _, c := range slices.Concat(checkCases, workflowCases) {
		e := sound()
		c.change(e)
		found := check(e)
		var got []string
		for _, v := range found {
			got, broken[v.Rule] = append(got, v.Rule), true
		}
		if !slices.Equal(slices.Compact(got), c.want) {
			t.Errorf("%s: got %q, want violations of %q", c.name, found, c.want)
		}
	}
	for _, rule := range rules {
		if !broken[rule.name] {
			t.Errorf("no case breaks the rule %q", rule.name)
		}
	}
}
