// Package sim replays a workload through the real state machine, scheduler and
// controller, on a virtual clock. It plays the users and the nodes, and decides
// nothing: the core learns of a task's run time only from its end. The same
// workload always gives the same events.
package sim

import (
	"cmp"
	"fmt"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/controller"
	"github.com/muster/muster/internal/scheduler"
	"github.com/muster/muster/internal/state"
)

const (
	// maxStarts is what the leader allows one pass.
	maxStarts = 4096
	// maxIdleRounds bounds the rounds at one instant in which nothing comes or runs its course.
	maxIdleRounds = 100_000
	// The clock stays between these years, so that it can hold any time plus any duration.
	firstYear, lastYear = 1971, 2160
)

// Options vary a replay. All may be left out.
type Options struct {
	// Order replaces that of every queue.
	Order api.Order
	// Until ends the replay once all has happened that does so by then.
	Until *api.Duration
	// Origin is the date of second 0.
	Origin time.Time

	// Event sees each change of a task. An error ends the replay.
	Event func(Event) error
	// Refused sees each job or service that the pool refuses.
	Refused func(source, kind, name string, why error)
	// Progress is called after every round, with the tasks that have started or never will.
	Progress func(done, total int, clock time.Duration)
}

type replay struct {
	Options
	workload   *Workload
	state      *state.State
	scheduler  *scheduler.Scheduler
	controller *controller.Controller
	// changed is when a job, a task or a node last did.
	origin, now, changed state.Time
	idleRounds           int
	// err is the first fault, after which no command is applied.
	err error

	users
	services
	hosts
	attempts
	meters
	tally
}

// Run replays a workload until nothing more can happen.
func Run(w *Workload, options Options) (*Result, error) {
	origin := cmp.Or(options.Origin, w.origin())
	if origin.Year() < firstYear || origin.Year() >= lastYear {
		return nil, fmt.Errorf("the replay would start in the year %d; it must be from %d to %d", origin.Year(), firstYear, lastYear-1)
	}
	r := &replay{Options: options, workload: w, state: state.New(), origin: state.At(origin), meters: newMeters(), tally: newTally()}
	r.now, r.changed = r.origin, r.origin
	r.planArrivals()
	if err := r.setUp(); err != nil {
		return nil, err
	}
	r.state.TakeChanges()
	r.scheduler = scheduler.New(r.state, r.connected)
	r.controller = controller.New(r.state, r.scheduler.MakeWay)
	if r.run(); r.err != nil {
		return nil, r.err
	}
	return r.result(), nil
}

func (r *replay) run() {
	horizon := state.At(time.Date(lastYear, 1, 1, 0, 0, 0, 0, time.UTC))
	for r.err == nil {
		next := r.round()
		if r.Progress != nil {
			r.Progress(r.done, r.tasks, r.clock())
		}
		unfinished, _ := r.state.JobCounts()
		switch {
		case unfinished == 0 && len(r.arrivals) == 0:
			return
		case r.Until != nil && (next == 0 && r.running.Len() > 0 || next > r.at(*r.Until)):
			r.changed = r.at(*r.Until)
			return
		case next == 0:
			return
		case next > horizon:
			r.fail(fmt.Errorf("the replay would go on past the year %d: end it sooner with --until", lastYear))
		case next > r.now:
			r.now, r.idleRounds = next, 0
		default:
			if r.idleRounds++; r.idleRounds > maxIdleRounds {
				r.fail(fmt.Errorf("the scheduler does not come to rest at %s, which is a fault in muster", api.Duration(r.clock())))
			}
		}
	}
}

// round is one of the leader's: it takes all that has happened, and then decides. It returns when the next is due, or 0.
func (r *replay) round() state.Time {
	r.endAttempts()
	r.silenceNodes()
	r.endAttempts() // the rest of a gang that has lost a member
	r.takeSamples()
	for r.err == nil && r.measure() { // a task that has outgrown its memory ends, and others may with it
		r.endAttempts()
	}
	r.arrive()
	r.observe()
	due, nextDue := r.controller.Due(r.now)
	for _, c := range due {
		r.must(c)
	}
	r.observe()
	nextPass, err := r.scheduler.Pass(r.now, maxStarts, r.apply)
	r.fail(err)
	r.observe()
	if r.reportReplicas(); r.reportStarts() || len(r.stirred) > 0 {
		return r.now
	}
	next := state.Sooner(state.Sooner(nextPass, r.nextEnd()), state.Sooner(r.nextArrival(), r.nextSilence()))
	next = state.Sooner(next, r.nextSample())
	if turn := r.controller.NextReplicaTurn(); turn != 0 {
		next = state.Sooner(next, max(turn, r.now))
	}
	// The controller also wants waking to prune the history, which can wait for the next round and keeps no replay going.
	for reservation := range r.state.Reservations() {
		if reservation.End != 0 {
			return state.Sooner(next, nextDue)
		}
	}
	return next
}

func (r *replay) observe() {
	changes := r.state.TakeChanges()
	r.scheduler.Observe(changes)
	r.controller.Observe(changes)
	for _, ref := range changes.Tasks {
		r.follow(ref)
	}
	for _, id := range changes.Jobs {
		r.countEnd(id)
	}
}

func (r *replay) apply(c state.Command) error { return r.state.Apply(r.now, c) }

// must applies a command that the state has no cause to refuse.
func (r *replay) must(c state.Command) {
	if r.err == nil {
		r.fail(r.apply(c))
	}
}

func (r *replay) fail(err error) { r.err = cmp.Or(r.err, err) }

func (r *replay) at(d api.Duration) state.Time { return r.origin.Add(time.Duration(d)) }

func (r *replay) clock() time.Duration { return time.Duration(r.now - r.origin) }
