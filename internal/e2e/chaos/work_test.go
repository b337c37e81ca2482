//go:build chaos

package chaos

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/muster/muster/api"
)

// A workKind is something that clients ask of the pool, as often as its weight says.
type workKind struct {
	name   string
	weight int
	submit func(c *client)
}

var workKinds = []workKind{
	{"plain", 6, func(c *client) { c.submit(api.Job{}, script{Lasts: c.upTo(2 * time.Second)}) }},
	{"long", 2, func(c *client) { c.submit(api.Job{}, script{Lasts: c.long()}) }},
	{"long-retried", 1, func(c *client) { c.submit(api.Job{Retries: 1}, script{Lasts: c.long()}) }},
	{"fenced", 3, func(c *client) { c.submit(api.Job{Fence: true, Retries: 2}, script{Lasts: c.long()}) }},
	{"pinned", 1, func(c *client) {
		c.submit(api.Job{Resources: api.Resources{CPUs: api.CPU}}, script{Lasts: c.upTo(2 * time.Second)})
	}},
	{"retried", 3, func(c *client) {
		c.submit(api.Job{Retries: 2}, script{Lasts: c.upTo(3 * time.Second), Failures: pick(c.dice, 0, 0, 1, 3)})
	}},
	{"array", 1, func(c *client) {
		array, err := api.ParseArray(pick(c.dice, "0-3", "0-7%3"))
		c.expect(err)
		c.submit(api.Job{Array: array, Retries: c.dice.IntN(2)}, script{Lasts: c.upTo(2 * time.Second)})
	}},
	// These come to run in lanes.
	{"brief", 1, func(c *client) {
		array, err := api.ParseArray("1-40%1")
		c.expect(err)
		c.submit(api.Job{Array: array, Retries: c.dice.IntN(2)}, script{})
	}},
	{"chain", 1, func(c *client) {
		var after []api.After
		for range 3 {
			link := c.submit(api.Job{After: after}, script{Lasts: c.upTo(2 * time.Second), Failures: pick(c.dice, 0, 0, 0, 0, 1)})
			if link.Answer != acknowledged {
				return
			}
			after = []api.After{{Job: api.JobRef{ID: link.ID}}}
		}
	}},
	{"gang", 2, func(c *client) {
		gang := api.Job{Tasks: 3, Nodes: pick(c.dice, 0, 2, 3), Retries: 2}
		c.submit(gang, script{Lasts: c.upTo(3 * time.Second), Failures: pick(c.dice, 0, 0, 1, 3)})
	}},
	// The first job borrows all that the rival queues may hold, the second reclaims its half, and the third preempts that.
	{"contending", 1, func(c *client) {
		tasks := func(n int) api.Array {
			array, err := api.ParseArray(fmt.Sprint("1-", n))
			c.expect(err)
			return array
		}
		c.submit(api.Job{Queue: flatQueue, Array: tasks(rivalTasks), Retries: c.dice.IntN(2)}, script{Lasts: c.upTo(3 * time.Second)})
		time.Sleep(c.upTo(500 * time.Millisecond))
		c.submit(api.Job{Queue: rankedQueue, Array: tasks(rivalTasks / 2)}, script{Lasts: c.upTo(time.Second)})
		time.Sleep(c.upTo(500 * time.Millisecond))
		c.submit(api.Job{Queue: rankedQueue, Priority: 1}, script{Lasts: c.upTo(200 * time.Millisecond)})
	}},
	// Its queue shrinks it every second, and its client grows it again. Neither is an excuse for its end.
	{"resized", 2, func(c *client) {
		job := api.Job{Queue: resizingQueue, Retries: c.dice.IntN(2), Resources: api.Resources{CPUs: pick(c.dice, 2*taskCPUs, 2*taskCPUs, api.CPU), Mem: 128 * api.MiB}}
		s := c.submit(job, script{Lasts: c.upTo(6 * time.Second)})
		for range 2 {
			c.resize(s, c.upTo(4*time.Second), api.Booking{CPUs: pick(c.dice, 0, job.Resources.CPUs, 2*taskCPUs), Mem: pick(c.dice, 96*api.MiB, 256*api.MiB)})
		}
	}},
	{"service", 1, (*client).changeService},
	{"triggered", 1, (*client).trigger},
	{"detaching", 2, func(c *client) { c.submit(api.Job{}, script{Lasts: c.upTo(8 * time.Second), Detach: true}) }},
	// Its child must go with it, whichever of agent, keeper and task dies first.
	{"isolated", 1, func(c *client) {
		self, err := os.Executable()
		c.expect(err)
		job := api.Job{Isolate: true, Mounts: []api.Mount{{Source: c.dir, Target: c.dir}, {Source: self, Target: self, ReadOnly: true}}, Retries: c.dice.IntN(2)}
		c.submit(job, script{Lasts: c.upTo(8 * time.Second), Detach: true})
	}},
	{"cancelled", 3, func(c *client) {
		s := c.submit(api.Job{Retries: c.dice.IntN(2)}, script{Lasts: c.upTo(8 * time.Second), Detach: c.dice.IntN(2) == 0})
		c.cancel(s, c.upTo(pick(c.dice, 20*time.Millisecond, 5*time.Second)))
	}},
}

// taskCPUs is what most tasks book, and rivalTasks how many of them the rival queues may run together.
const (
	taskCPUs   = api.CPU / 20
	rivalTasks = 4
)

const resizingQueue = "resizing"

// queues lets no other work be evicted, so the checker takes that as no excuse for its end.
func queues() []api.Object {
	return []api.Object{
		&api.Queue{Kind: api.KindQueue, Name: api.DefaultQueue, Reclaimable: new(false)},
		&api.Queue{Kind: api.KindQueue, Name: path.Dir(rankedQueue), Capability: api.Bounds{CPUs: new(rivalTasks * taskCPUs)}},
		&api.Queue{Kind: api.KindQueue, Name: rankedQueue},
		&api.Queue{Kind: api.KindQueue, Name: flatQueue},
		&api.Queue{Kind: api.KindQueue, Name: resizingQueue, Reclaimable: new(false), Resize: &api.ResizePolicy{
			Interval: api.Duration(time.Second), Window: api.Duration(2 * time.Second), CPU: api.ResizeDec, Mem: api.ResizeIncDec,
		}},
	}
}

// A workload is clients on every node's socket.
type workload struct {
	*pool
	kinds []workKind // each as often as its weight
	// spread ties most jobs to a few nodes. Otherwise the pool packs them all on one.
	spread  bool
	nudges  chan struct{}
	clients sync.WaitGroup

	journalMu sync.Mutex
	journal   []*submission
	names     map[api.JobID]string
}

const (
	clientsPerNode = 2
	longestPause   = 2 * time.Second
	// requestPatience is short so that some requests stay unanswered.
	requestPatience = 8 * time.Second
)

// prime puts every kind of work on every node, so that the first fault finds it wherever it lands.
func (w *workload) prime(seed uint64) {
	for i, n := range w.nodes {
		c := &client{workload: w, via: n, dice: rand.New(rand.NewPCG(seed, ^uint64(i))), local: true}
		for _, kind := range workKinds {
			c.do(kind)
		}
	}
}

// start lets the clients submit until ctx ends.
func (w *workload) start(ctx context.Context, seed uint64) {
	for i := range clientsPerNode * poolSize {
		c := &client{workload: w, via: w.nodes[i%poolSize], dice: rand.New(rand.NewPCG(seed, uint64(1+i)))}
		w.clients.Go(func() {
			for {
				select {
				case <-ctx.Done():
					return
				case <-w.nudges:
				case <-time.After(c.upTo(longestPause)):
				}
				c.do(pick(c.dice, w.kinds...))
			}
		})
	}
}

// nudge has idle clients submit now, so that a fault finds requests and starts under way.
func (w *workload) nudge() {
	for range 3 {
		select {
		case w.nudges <- struct{}{}:
		default:
		}
	}
}

// wait returns the journal once no request is under way.
func (w *workload) wait() (journal []submission) {
	w.clients.Wait()
	for _, s := range w.journal {
		journal = append(journal, *s)
	}
	return journal
}

type client struct {
	*workload
	via  *node
	dice *rand.Rand
	// local ties its jobs to its own node.
	local bool
	doing string
}

func (c *client) do(kind workKind) {
	c.doing = kind.name
	kind.submit(c)
}

func (c *client) upTo(most time.Duration) time.Duration { return between(c.dice, 0, most) }

// long is enough for a task to be running still when its node comes back from being lost.
func (c *client) long() time.Duration { return between(c.dice, outlast+3*time.Second, 2*outlast) }

// command is that of a task which follows a script.
func (p *pool) command(does script) []string {
	does.Dir = p.dir
	arg, err := json.Marshal(does)
	p.expect(err)
	self, err := os.Executable()
	p.expect(err)
	return []string{self, taskCommand, string(arg)}
}

func (c *client) submit(job api.Job, does script) *submission {
	s := &submission{Tasks: job.TaskCount(), Retries: job.Retries, Fenced: job.Fence, Gang: job.IsGang(), Queue: job.Queue}
	c.journalMu.Lock()
	c.journal = append(c.journal, s)
	s.Name = fmt.Sprint(c.doing, "-", len(c.journal))
	for _, after := range job.After {
		s.After = c.names[after.Job.ID]
	}
	c.journalMu.Unlock()

	does.Name = s.Name
	job.Name, job.Command = s.Name, c.command(does)
	if job.Resources.CPUs == 0 {
		job.Resources.CPUs = taskCPUs
	}
	if job.Retries > 0 {
		job.RetryDelay = new(api.Duration(pick(c.dice, 0, 100*time.Millisecond)))
	}
	if c.spread && job.Nodes == 0 {
		var names []string
		for _, i := range c.dice.Perm(poolSize)[:pick(c.dice, 1, 1, 2, 2, poolSize)] {
			names = append(names, c.nodes[i].name)
		}
		if c.local {
			names = []string{c.via.name}
		}
		c.expect(job.Require.UnmarshalText([]byte("node in (" + strings.Join(names, ",") + ")")))
	}
	s.request = ask(c.via, func(ctx context.Context) (err error) {
		s.ID, err = c.via.Submit(ctx, &job)
		return err
	})
	c.journalMu.Lock()
	defer c.journalMu.Unlock()
	c.names[s.ID] = s.Name
	return s
}

// cancel cancels a job after a while, through any node.
func (c *client) cancel(s *submission, after time.Duration) {
	if s.Answer != acknowledged {
		return
	}
	via := pick(c.dice, c.nodes...)
	action := api.Action{Selection: api.Selection{Jobs: []api.Target{{From: s.ID, To: s.ID}}}}
	c.clients.Go(func() {
		time.Sleep(after)
		s.Cancel = new(ask(via, func(ctx context.Context) error {
			outcomes, err := via.ActOnJobs(ctx, api.Cancel, action)
			if err == nil && (len(outcomes) != 1 || outcomes[0].Error != "") {
				return api.Conflict.Errorf("%+v", outcomes)
			}
			return err
		}))
	})
}

// resize resizes a job after a while, through any node. It may well be refused, since the job may have ended.
func (c *client) resize(s *submission, after time.Duration, to api.Booking) {
	if s.Answer != acknowledged {
		return
	}
	via := pick(c.dice, c.nodes...)
	action := api.Action{Selection: api.Selection{Jobs: []api.Target{{From: s.ID, To: s.ID}}}, Booking: &to}
	c.clients.Go(func() {
		time.Sleep(after)
		ask(via, func(ctx context.Context) error {
			_, err := via.ActOnJobs(ctx, api.ResizeTasks, action)
			return err
		})
	})
}

func ask(via *node, call func(context.Context) error) request {
	ctx, cancel := context.WithTimeout(context.Background(), requestPatience)
	defer cancel()
	r := request{span: span{From: now()}, Via: via.name, Answer: acknowledged}
	err := call(ctx)
	if r.Until = now(); err != nil {
		r.Answer, r.Error = refused, err.Error()
		if code := api.CodeOf(err); code == "" || code == api.Unavailable {
			r.Answer = unanswered
		}
	}
	return r
}
