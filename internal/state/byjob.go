package state

import (
	"iter"

	"github.com/muster/muster/api"
)

// ByJob holds a record for each of some jobs. Ids are dense, so pages of them are smaller than a plain map, and quicker.
// The zero value is empty.
type ByJob[T any] struct {
	pages map[api.JobID]*page[T]
}

const pageSize = 126 // which with the count and the allocator's header fills a kibibyte

type page[T any] struct {
	records [pageSize]*T
	count   int
}

// Get returns a job's record, or nil.
func (m *ByJob[T]) Get(id api.JobID) *T {
	if p := m.pages[id/pageSize]; p != nil {
		return p.records[id%pageSize]
	}
	return nil
}

// Set gives a record to a job that has none or, with nil, takes it from one that has.
func (m *ByJob[T]) Set(id api.JobID, record *T) {
	p := m.pages[id/pageSize]
	if p == nil {
		if p = new(page[T]); m.pages == nil {
			m.pages = map[api.JobID]*page[T]{}
		}
		m.pages[id/pageSize] = p
	}
	if p.records[id%pageSize] = record; record != nil {
		p.count++
	} else if p.count--; p.count == 0 {
		delete(m.pages, id/pageSize)
	}
}

// All yields the records in no order.
func (m *ByJob[T]) All() iter.Seq2[api.JobID, *T] {
	return func(yield func(api.JobID, *T) bool) {
		for number, p := range m.pages {
			for i, record := range p.records {
				if record != nil && !yield(number*pageSize+api.JobID(i), record) {
					return
				}
			}
		}
	}
}
