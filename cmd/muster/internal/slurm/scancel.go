package slurm

import (
	"bufio"
	"cmp"
	"fmt"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
)

const scancelHelp = `Usage: scancel [OPTIONS] [ID[_INDEX]...]

Cancel the jobs that match all that is given, or send them a signal.

  -u, --user=NAME, --me     only the jobs of this user
  -n, --name=NAME           likewise -p, --partition; -A, --account; -q, --qos; -R, --reservation; --wckey
  -t, --state=STATE         only those that are PENDING, RUNNING or SUSPENDED
  -w, --nodelist=HOSTS      only those on these nodes
  -s, --signal=SIGNAL       send this to what srun has started, and cancel nothing
  -b, --batch               send it to the batch script instead
  -f, --full                send it to every process
  -i, --interactive         ask about each job
  -v, --verbose             say what is done; -Q, --quiet: say nothing of jobs that have ended

Examples:
  scancel --me -t pending
`

// cancellation is the options of scancel, and how it is going.
type cancellation struct {
	*session
	jobFilter
	named  map[api.JobID][]jobRef
	states []jobState
	// signal is 0 to cancel.
	signal                                   int
	batch, full, interactive, verbose, quiet bool
	status                                   int
}

func scancel(s *session, args []string) error {
	c := &cancellation{session: s}
	if err := c.read(args); err != nil {
		return err
	}
	l, err := s.load(&c.jobFilter, depth{})
	if err != nil {
		return s.unreachable("slurm_load_jobs error", err)
	}
	c.named = c.byJob()
	for _, ref := range c.refs {
		c.reportGone(ref, l)
	}
	batches, answers := map[reach][]jobRef{}, bufio.NewReader(s.stdin)
	for _, e := range c.chosen(l.entries) {
		ref, how, ok := c.aim(e)
		if !ok || c.interactive && !c.confirm(e, ref, answers) {
			continue
		}
		c.announce(ref)
		if how == reachFirst && e.job.Launch == api.LaunchFirst { // the other members have no program
			ref.tasks, _ = api.ParseArray("0")
		}
		batches[how] = append(batches[how], ref)
	}
	for how, refs := range batches {
		if err := c.send(how, refs); err != nil {
			return s.unreachable("scancel: error: Kill job error", err)
		}
	}
	return exitStatus(c.status)
}

// reportGone tells of a job that is not known or has ended. Cancelling such a one is no failure.
func (c *cancellation) reportGone(ref jobRef, l listing) {
	job := l.known[ref.job]
	switch {
	case job != nil && ref.finds(job, func(e *entry) bool { return !e.state.Ended() }):
	case c.signal != 0:
		c.announce(ref)
		c.fail(ref, invalidJob, 1)
	case job == nil:
		c.announce(ref)
		c.fail(ref, invalidJob, 0)
	default:
		c.announce(ref)
		c.fail(ref, jobOver, 0)
	}
}

func (c *cancellation) fail(ref jobRef, why string, status int) {
	if status != 0 && (!c.quiet || why != invalidJob) || c.verbose {
		c.errorf("Kill job error on job id %s: %s", ref, why)
	}
	c.status = max(c.status, status)
}

func (c *cancellation) announce(ref jobRef) {
	if c.verbose && c.signal == 0 {
		c.noticef("Terminating job %s", ref)
	} else if c.verbose {
		c.noticef("Signal %d to job %s", c.signal, ref)
	}
}

// chosen has one entry without indexes for an array that is meant as a whole, so that none of its tasks can start meanwhile.
func (c *cancellation) chosen(entries []*entry) (chosen []*entry) {
	for _, e := range entries {
		if len(c.states) > 0 && !slices.Contains(c.states, e.slurmState()) || e.job.Status.Service != "" && len(c.refs) == 0 {
			continue
		}
		whole := len(c.refs) == 0 || slices.ContainsFunc(c.named[e.job.ID], func(r jobRef) bool { return r.tasks.IsZero() })
		if !whole || len(c.states)+len(c.nodes) > 0 {
			chosen = append(chosen, e)
		} else if len(chosen) == 0 || chosen[len(chosen)-1].job != e.job {
			chosen = append(chosen, &entry{job: e.job, slurm: e.slurm, state: e.job.Status.State})
		}
	}
	return chosen
}

// reach is which processes of a task get a signal.
type reach int

const (
	reachNone reach = iota // it is cancelled
	reachFirst
	reachSteps
	reachAll
)

// aim says what to do about an entry. It reports why if nothing can be done.
func (c *cancellation) aim(e *entry) (ref jobRef, how reach, ok bool) {
	const tryLater = 228
	ref = jobRef{job: e.job.ID}
	var err error
	if len(e.indexes) > 0 {
		if ref.tasks, err = api.ParseArray(e.indexes.stepped()); err != nil {
			c.fail(ref, err.Error(), 1)
			return ref, how, false
		}
	}
	script := c.batch
	for named := range e.namedBy(c.named[e.job.ID]) {
		if named.step == batchStep && e.isBatch() {
			script = true
		} else if named.step != "" && (named.step != "0" || e.isBatch()) {
			c.fail(named, "the pool knows no single steps: signal all with --signal and the job's id, or end that srun", 1)
			return ref, how, false
		}
	}
	switch {
	case c.signal == 0 && e.job.Status.Service != "":
		c.fail(ref, "it runs the replicas of service "+e.job.Status.Service+": use muster scale or muster delete", 1)
		return ref, how, false
	case c.signal == 0:
		return ref, reachNone, true
	case e.state == api.Pending:
		if len(c.refs) > 0 {
			c.fail(ref, "Job can not be altered now, try again later", tryLater)
		}
		return ref, how, false
	case !e.isBatch() && e.ntasks() > 1: // its own program only holds the room
		return ref, reachSteps, true
	case c.full:
		return ref, reachAll, true
	case script || !e.slurm.Batch:
		return ref, reachFirst, true
	}
	return ref, reachSteps, true
}

func (c *cancellation) confirm(e *entry, ref jobRef, answers *bufio.Reader) bool {
	verb := "Cancel"
	if c.signal != 0 {
		verb = "Signal"
	}
	for {
		fmt.Fprint(c.stdout, printableLines(fmt.Sprintf("%s job_id=%s name=%s partition=%s [y/n]? ", verb, ref, e.job.Name, e.job.Queue)))
		line, err := answers.ReadString('\n')
		if answer := strings.ToLower(strings.TrimSpace(line)); strings.HasPrefix(answer, "y") || strings.HasPrefix(answer, "n") || err != nil {
			return strings.HasPrefix(answer, "y")
		}
	}
}

func (c *cancellation) send(how reach, refs []jobRef) error {
	const denied = 210
	verb, action := api.Cancel, api.Action{}
	if how != reachNone {
		verb, action = api.Signal, api.Action{Signal: c.signal, Execs: how == reachSteps, AllProcesses: how == reachAll}
	}
	return c.act(verb, action, refs, func(ref jobRef, o api.Outcome) {
		switch {
		case o.Code == api.Forbidden && len(c.refs)+len(c.users) == 0: // a filter passes over the jobs of others
		case o.Code == api.Forbidden:
			c.fail(ref, accessDenied, denied)
		case o.Code == api.NotFound || o.Code == api.Conflict: // it has ended meanwhile
			c.fail(ref, invalidJob, digit(c.signal != 0 && len(c.refs) > 0))
		default:
			c.fail(ref, o.Error, 1)
		}
	})
}

// act applies a verb to any number of jobs, the newest first, and calls refused for each to which nothing was done.
func (s *session) act(verb api.JobVerb, action api.Action, refs []jobRef, refused func(jobRef, api.Outcome)) error {
	// A job that requeues itself, as submitit's do, would otherwise see this command die of the signal that it has asked for.
	if verb == api.Requeue && slices.ContainsFunc(refs, func(ref jobRef) bool { return ref.job.String() == s.getenv("MUSTER_JOB_ID") }) {
		signal.Ignore(syscall.SIGTERM)
	}
	refs = slices.SortedStableFunc(slices.Values(refs), func(a, b jobRef) int { return cmp.Compare(b.job, a.job) })
	for len(refs) > 0 {
		action.Jobs = nil
		named := map[api.JobID]jobRef{}
		for tasks := 0; len(refs) > 0 && len(action.Jobs) < limit.Targets && tasks+refs[0].tasks.Len() <= limit.ArrayTasks; refs = refs[1:] {
			ref := refs[0]
			action.Jobs, tasks = append(action.Jobs, ref.target()), tasks+ref.tasks.Len()
			if _, again := named[ref.job]; again { // an outcome names only the job
				ref = jobRef{job: ref.job}
			}
			named[ref.job] = ref
		}
		outcomes, err := s.client().ActOnJobs(s.ctx, verb, action)
		if err != nil {
			return err
		}
		for _, o := range outcomes {
			if o.Error != "" {
				refused(named[o.Job], o)
			}
		}
	}
	return nil
}
