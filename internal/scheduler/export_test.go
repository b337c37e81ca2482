package scheduler

// Impoverish makes the next pass resume the latest if it may, as in a pool that is too large for a whole one.
func (sch *Scheduler) Impoverish() { sch.credit, sch.smallHosts = -mostCredit, -1 }

// Resumptions rises with each pass that is resumed.
func (sch *Scheduler) Resumptions() int { return sch.resumptions }
