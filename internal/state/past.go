package state

import (
	"iter"

	"github.com/muster/muster/api"
)

// Past says how the instances planned in a span ended, but for those that have a record. Spans
// that touch and agree are one, so a workflow that always succeeds has one however long it runs.
type Past struct {
	Workflow string `cbor:"1,keyasint"`
	Span
	State  api.InstanceState `cbor:"2,keyasint"`
	Reason api.Reason        `cbor:"3,keyasint,omitempty"`
}

// PastAt returns the past that covers a time, if one does.
func (s *State) PastAt(key InstanceKey) (past Past, found bool) {
	s.past.Ascend(Past{Workflow: key.Workflow, Span: Span{Last: key.Planned}}, func(p Past) bool {
		past, found = p, p.Workflow == key.Workflow && p.First <= key.Planned
		return false
	})
	return past, found
}

// LatestPast yields those that reach into a span, the latest first.
func (s *State) LatestPast(workflow string, within Span) iter.Seq[Past] {
	if across, found := s.PastAt(InstanceKey{workflow, within.Last}); found {
		within.Last = across.Last
	}
	return func(yield func(Past) bool) {
		s.past.Descend(Past{Workflow: workflow, Span: within}, func(p Past) bool { return p.Workflow == workflow && p.Last >= within.First && yield(p) })
	}
}

// Remembered is the span from the first to the last time of which a workflow has a record or a past. First is after Last if it has none.
func (s *State) Remembered(workflow string) Span {
	all := Span{Always.Last, Always.First}
	widen := func(of string, span Span) bool {
		if of == workflow {
			all = Span{min(all.First, span.First), max(all.Last, span.Last)}
		}
		return false
	}
	record, past := func(i keyed) bool { return widen(i.Workflow, Span{i.Planned, i.Planned}) }, func(p Past) bool { return widen(p.Workflow, p.Span) }
	s.instances.Ascend(keyed{key: InstanceKey{workflow, Always.First}}, record)
	s.instances.Descend(keyed{key: InstanceKey{workflow, Always.Last}}, record)
	s.past.Ascend(Past{Workflow: workflow, Span: Span{Last: Always.First}}, past)
	s.past.Descend(Past{Workflow: workflow, Span: Always}, past)
	return all
}

// pastWithin lists those that reach into a span, in order.
func (s *State) pastWithin(workflow string, span Span) (found []Past) {
	s.past.Ascend(Past{Workflow: workflow, Span: Span{Last: span.First}}, func(p Past) bool {
		within := p.Workflow == workflow && p.First <= span.Last
		if within {
			found = append(found, p)
		}
		return within
	})
	return found
}

// setPast overrules whatever was known of a span.
func (s *State) setPast(p Past) {
	joined := p
	for _, old := range s.pastWithin(p.Workflow, Span{p.First - 1, p.Last + 1}) {
		s.past.Delete(old)
		if old.State == p.State && old.Reason == p.Reason {
			joined.Span = Span{min(joined.First, old.First), max(joined.Last, old.Last)}
			continue
		}
		if before := old; old.First < p.First {
			before.Last = p.First - 1
			s.past.Set(before)
		}
		if after := old; old.Last > p.Last {
			after.First = p.Last + 1
			s.past.Set(after)
		}
	}
	s.past.Set(joined)
}

// fillPast sets those parts of a span of which nothing is known.
func (s *State) fillPast(p Past) {
	gap := p
	for _, known := range append(s.pastWithin(p.Workflow, p.Span), Past{Span: Span{p.Last + 1, p.Last}}) {
		if gap.Last = known.First - 1; gap.First <= gap.Last {
			s.setPast(gap)
		}
		gap.First = known.Last + 1
	}
}

// PassOver moves a schedule on to the end of a span. The instances in it of which nothing is known count as cancelled.
type PassOver struct {
	Workflow string `cbor:"1,keyasint"`
	Span
	Reason api.Reason `cbor:"2,keyasint"`
}

func (c *PassOver) apply(s *State) error {
	w, err := s.FindWorkflow(c.Workflow)
	if err != nil {
		return err
	} else if c.First <= w.Through || c.Last < c.First {
		return api.Conflict.Errorf("the schedule of %s is past %s already", w.Name, c.First)
	}
	s.fillPast(Past{w.Name, c.Span, api.InstanceCancelled, c.Reason})
	s.editWorkflow(w.Name, func(w *Workflow) { w.Through = c.Last })
	s.changes.Workflows = append(s.changes.Workflows, w.Name)
	return nil
}

// PruneInstances drops the records of instances that are over. Each is named by the last time of a span, which
// keeps how it ended. A span reaches back to just after the planned time before; if its First is 0, nothing is kept.
type PruneInstances struct {
	Workflow string `cbor:"1,keyasint"`
	// Spans rise.
	Spans []Span `cbor:"2,keyasint"`
}

func (c *PruneInstances) apply(s *State) error {
	for at, span := range c.Spans {
		i, err := s.findInstance(InstanceKey{c.Workflow, span.Last})
		if err != nil {
			return err
		} else if i.Phase() != Over || span.First > span.Last || at > 0 && span.Last <= c.Spans[at-1].Last {
			return api.Conflict.Errorf("instance %s cannot be pruned", i.InstanceKey)
		}
	}
	for _, span := range c.Spans {
		i := s.Instance(InstanceKey{c.Workflow, span.Last})
		if s.dropInstance(i); span.First != 0 {
			// Only its own time is overruled: an earlier line may have planned others in the span.
			s.setPast(Past{c.Workflow, Span{span.Last, span.Last}, i.State, i.Reason})
			s.fillPast(Past{c.Workflow, span, i.State, i.Reason})
		}
	}
	return nil
}
