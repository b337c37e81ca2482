package scheduler

import (
	"time"

	"github.com/muster/muster/internal/state"
)

// A whole pass looks at every class and makes every promise anew, which a large backlog cannot afford after each change.
// So changes earn credit, whole passes spend it, and without it the latest pass is resumed. All is counted in probes, never timed.
type thrift struct {
	credit int
	// price is what the latest whole pass cost, beside its classes.
	price int
	// reviewAt is when a pass that was resumed is followed by a whole one, if nothing happens first. It is 0 after a whole one.
	reviewAt state.Time
	// resumptions numbers the passes that were resumed. round rises whenever a leaf that could start nothing in one may have come to.
	resumptions, round int
	// A pool of up to so many nodes and classes never saves.
	smallHosts, smallClasses int
}

const (
	// A change earns so many probes, of which mostCredit can be saved up. A class costs a whole pass probesPerClass.
	probesPerChange, probesPerClass, mostCredit = 2, 16, 1 << 19
	// rest is how long nothing must happen for a whole pass to be made on no credit.
	rest = time.Minute
)

func newThrift() thrift { return thrift{credit: mostCredit, smallHosts: 128, smallClasses: 2048} }

func (sch *Scheduler) priceOfWholePass() int {
	return sch.price + probesPerClass*len(sch.classes) + len(sch.leaves)
}

func (sch *Scheduler) affordsWholePass() bool {
	return len(sch.hosts) <= sch.smallHosts && len(sch.classes) <= sch.smallClasses || sch.credit >= sch.priceOfWholePass()
}

func (sch *Scheduler) earn(changes int) {
	sch.credit = min(sch.credit+changes*probesPerChange, max(mostCredit, sch.priceOfWholePass()))
}

func (sch *Scheduler) pay(probes int) {
	sch.price = probes
	sch.credit = max(sch.credit-sch.priceOfWholePass(), 0)
}
