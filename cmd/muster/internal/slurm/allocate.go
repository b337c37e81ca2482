package slurm

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/muster/muster/api"
	"github.com/muster/muster/cmd/muster/internal/caller"
	"github.com/muster/muster/cmd/muster/internal/terminal"
	"github.com/muster/muster/internal/limit"
)

// A draft is a job on its way from a request to the pool.
type draft struct {
	*session
	r   *request
	job *api.Job
	// These are asked for only where an option needs them.
	nodes  func() ([]api.Node, error)
	queues func() ([]api.Queue, error)
}

func (s *session) newDraft(r *request, job *api.Job) *draft {
	return &draft{s, r, job,
		sync.OnceValues(func() ([]api.Node, error) { return s.client().Nodes(s.ctx) }),
		sync.OnceValues(func() ([]api.Queue, error) { return s.client().Queues(s.ctx) }),
	}
}

// fill adds to a job what the request asks of the pool. The job has its program, and what else it has stays.
func (d *draft) fill() error {
	r, job := d.r, d.job
	if err := d.fillOrder(); err != nil {
		return err
	}
	if err := cmp.Or(d.fillPlace(), d.addDependencies(r, job)); err != nil {
		return err
	}
	if err := d.fillRoom(); err != nil {
		return err
	}
	const longest = 4096 // of texts that only remind, such as a dependency on thousands of jobs
	shown := r.details
	for _, text := range []*string{&shown.Dependency, &shown.NodeList, &shown.Exclude} {
		*text = strings.ToValidUTF8((*text)[:min(len(*text), longest)], "")
	}
	if r.mem.option == "mem-per-cpu" {
		shown.MemPerCPU = r.mem.size
	}
	own := job.Annotations
	job.Annotations = shown.annotations()
	maps.Copy(job.Annotations, own)
	return nil
}

func (d *draft) fillOrder() (err error) {
	r, job := d.r, d.job
	const longestName = 200
	name := terminal.Printable(r.name)
	job.Kind, job.Name = api.KindJob, strings.ToValidUTF8(name[:min(len(name), longestName)], "")
	job.Time, job.Warn, job.Begin, job.Hold, job.Array, job.Reservation = r.limit, r.warn, r.begin, r.hold, r.array, r.reservation
	job.Priority = min(max(r.priority-r.Nice, -limit.Priority), limit.Priority)
	if job.Umask = cmp.Or(job.Umask, d.getenv("SLURM_UMASK"), caller.Umask()); r.NoRequeue {
		job.OnEvict = cmp.Or(job.OnEvict, api.EvictFail)
	} else if r.requeue && job.Retries == 0 {
		const afterLostNodes = 3
		job.Retries, job.RetryOn = afterLostNodes, []api.Failure{api.Failure(api.ReasonLost)}
	}
	if r.user != "" {
		job.User, _ = userName(r.user) // the pool may know one that this host does not
	}
	if job.Chdir = r.chdir; r.chdir != api.ScratchDir {
		if job.Chdir, err = filepath.Abs(r.chdir); err != nil {
			return fmt.Errorf("cannot tell the current folder (%w): give an absolute --chdir", err)
		}
	}
	names := splitList(r.partition)
	if len(names) < 2 {
		job.Queue = strings.Join(names, "")
		return nil
	}
	queues, err := d.queues()
	first := slices.IndexFunc(names, func(name string) bool { return hasQueue(queues, name) })
	job.Queue = names[max(first, 0)]
	r.warnf("a job waits in one partition: of %s it gets %s", r.partition, job.Queue)
	return err
}

func hasQueue(queues []api.Queue, name string) bool {
	return slices.ContainsFunc(queues, func(q api.Queue) bool { return q.Name == name })
}

// fillPlace turns names of nodes, features and types of GPU into selectors.
func (d *draft) fillPlace() error {
	r := d.r
	if len(r.named)+len(r.excluded) == 0 && r.Constraint+r.prefer+r.gpus.model == "" {
		return nil
	}
	nodes, err := d.nodes()
	if err != nil {
		return err
	}
	var terms []string
	if !d.job.Require.IsZero() {
		terms = append(terms, d.job.Require.String())
	}
	for _, name := range r.named {
		if !slices.ContainsFunc(nodes, func(n api.Node) bool { return n.Name == name }) {
			return unplaceable{"there is no node " + name, "Invalid node name specified"}
		}
	}
	if len(r.named) > 0 {
		terms = append(terms, termIn(api.NameLabel, "in", r.named))
	}
	if len(r.excluded) > 0 {
		terms = append(terms, termIn(api.NameLabel, "notin", r.excluded))
	}
	if r.gpus.model != "" {
		more, err := constraintTerms(r.gpus.model, nodes)
		if terms = append(terms, more...); err != nil {
			return reject("no node has the label model="+r.gpus.model, badGres)
		}
	}
	if r.Constraint != "" {
		more, err := constraintTerms(r.Constraint, nodes)
		if terms = append(terms, more...); err != nil {
			return err
		}
	}
	if d.job.Require, err = api.ParseSelector(strings.Join(terms, ",")); err != nil {
		return unplaceable{err.Error(), "Invalid node name specified"}
	} else if !slices.ContainsFunc(nodes, func(n api.Node) bool { return d.job.Require.Matches(n.Labels) }) {
		return unplaceable{"no node matches " + d.job.Require.String(), noSuchNodes}
	} else if r.prefer == "" {
		return nil
	}
	if terms, err = constraintTerms(r.prefer, nodes); err != nil {
		return err
	}
	const weight = 100
	preferred, err := api.ParseSelector(strings.Join(terms, ","))
	d.job.Prefer = append(d.job.Prefer, api.Preference{Selector: preferred, Weight: weight})
	return err
}

func (d *draft) fillRoom() (err error) {
	r, job := d.r, d.job
	if r.TasksPerNode, err = r.layOut(d.sizes); err != nil {
		return err
	} else if len(r.TasksPerNode) > 1 && !job.Array.IsZero() {
		return rejectf("--array is not supported for a job of %d nodes: each task of an array runs on one", len(r.TasksPerNode))
	}
	shares := r.shares()
	if job.Exclusive = r.exclusive; r.exclusive {
		sizes, err := d.sizes()
		if err != nil {
			return err
		}
		r.takeWholeNodes(shares, sizes)
	}
	if r.mem.option == "mem-per-gpu" && shares[0].GPUs == 0 {
		return rejectf("--mem-per-gpu needs GPUs: add --gpus or --gres")
	}
	setMembers(job, shares)
	if job.Roles == nil && job.Resources.CPUs == api.CPU && r.CPUsPerTask+r.minCPUs+r.cpusPerGPU == 0 && r.mem.option != "mem-per-cpu" {
		job.Resources.CPUs = 0 // the queue's default
	}
	return nil
}

// routed is the job as the pool would take it. A held one is not checked for size.
func (d *draft) routed(hold bool) (*api.Job, error) {
	trial := *d.job
	trial.Hold = trial.Hold || hold
	applied, err := d.client().Apply(d.ctx, []api.Object{&trial}, true)
	if err != nil {
		return nil, d.refusal(err)
	}
	job, ok := applied[0].After.Object.(*api.Job)
	if !ok {
		return nil, errors.New("the pool has answered with something other than the job")
	}
	return job, nil
}

// candidates lists the nodes that the job may use.
func (d *draft) candidates(queue string) ([]api.Node, error) {
	nodes, errNodes := d.nodes()
	queues, errQueues := d.queues()
	return slices.DeleteFunc(slices.Clone(nodes), func(n api.Node) bool {
		barred := func(q api.Queue) bool {
			return strings.HasPrefix(queue+"/", q.Name+"/") && !q.Require.Matches(n.Labels)
		}
		return n.Status.SubmitOnly || n.Labels["role"] == api.BurstRole && !d.job.Burst || !d.job.Require.Matches(n.Labels) || slices.ContainsFunc(queues, barred)
	}), cmp.Or(errNodes, errQueues)
}

// sizes is the capacity of each node that the job may use. Those that take no work count only if the others are too few.
func (d *draft) sizes() (sizes []api.Amounts, err error) {
	job := d.job
	if job.Queue == "" {
		if job, err = d.routed(true); err != nil {
			return nil, err
		}
	}
	nodes, err := d.candidates(job.Queue)
	var ready []api.Amounts
	for _, n := range nodes {
		if sizes = append(sizes, n.Status.Capacity); n.Status.State == api.NodeReady {
			ready = append(ready, n.Status.Capacity)
		}
	}
	if len(ready) >= max(d.r.minNodes, 1) && counts(d.r.roomOn(ready, len(ready))).sum() >= d.r.namedTasks() {
		return ready, err
	}
	return sizes, err
}
