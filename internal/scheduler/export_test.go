package scheduler

// Impoverish makes the next pass resume the latest if it may, as in a pool that is too large for a whole one.
func (sch *Scheduler) Impoverish() { sch.credit, sch.smallHosts = -mostCredit, -1 }

// Resumptions counts the passes that were resumed.
func (sch *Scheduler) Resumptions() int { return sch.resumptions }
