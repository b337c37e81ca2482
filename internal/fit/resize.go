package fit

// Resize chooses for a running task that has a grant, which taken includes, and now asks for r. It keeps its GPUs, and as many of its CPUs as it can.
// It fails, and never moves to other NUMA nodes, if that would break its policy. That the node's totals cover it is for the caller to check.
func (m *Machine) Resize(taken Taken, has Grant, r Request) (Grant, bool) {
	if more := r.CPUs - has.CPUs.Len(); more > 0 {
		has.CPUs = has.CPUs.Union(m.Pick(taken.CPUs, more))
	} else {
		has.CPUs = m.Pick(m.CPUs().Without(has.CPUs), r.CPUs)
	}
	return has, has.CPUs.Len() == r.CPUs
}
