package state

import (
	"iter"

	"github.com/muster/muster/api"
)

// ByTask holds a record for each of some tasks. Neighbours in an array lie together, since they mostly come and go together:
// with a million tasks in a plain map, every look is a wait for memory. The zero value is empty.
type ByTask[T any] struct {
	// firsts holds those of position 0, which is all that most jobs have.
	firsts ByJob[T]
	blocks map[blockKey]*block[T]
	count  int
	// latest is the block that was last changed, if it still has records.
	latest    *block[T]
	latestKey blockKey
}

const blockSize = 32

type block[T any] [blockSize]*T

type blockKey struct {
	job    api.JobID
	number int
}

func (m *ByTask[T]) block(key blockKey) *block[T] {
	if m.latest != nil && m.latestKey == key {
		return m.latest
	}
	return m.blocks[key]
}

// Len is the number of its records.
func (m *ByTask[T]) Len() int { return m.count }

// Get returns a task's record, or nil.
func (m *ByTask[T]) Get(job api.JobID, position int) *T {
	if position == 0 {
		return m.firsts.Get(job)
	} else if b := m.block(blockKey{job, position / blockSize}); b != nil {
		return b[position%blockSize]
	}
	return nil
}

// Add gives a record to a task that has none.
func (m *ByTask[T]) Add(job api.JobID, position int, record *T) {
	if m.count++; m.blocks == nil {
		m.blocks = map[blockKey]*block[T]{}
	}
	if position == 0 {
		m.firsts.Set(job, record)
		return
	}
	key := blockKey{job, position / blockSize}
	b := m.block(key)
	if b == nil {
		b = new(block[T])
		m.blocks[key] = b
	}
	b[position%blockSize], m.latest, m.latestKey = record, b, key
}

// Remove takes the record from a task that has one.
func (m *ByTask[T]) Remove(job api.JobID, position int) {
	if m.count--; position == 0 {
		m.firsts.Set(job, nil)
		return
	}
	key := blockKey{job, position / blockSize}
	b := m.block(key)
	if b[position%blockSize], m.latest, m.latestKey = nil, b, key; *b == (block[T]{}) {
		m.latest = nil
		delete(m.blocks, key)
	}
}

// All yields the records in no order.
func (m *ByTask[T]) All() iter.Seq[*T] {
	return func(yield func(*T) bool) {
		for _, record := range m.firsts.All() {
			if !yield(record) {
				return
			}
		}
		for _, b := range m.blocks {
			for _, record := range b {
				if record != nil && !yield(record) {
					return
				}
			}
		}
	}
}
