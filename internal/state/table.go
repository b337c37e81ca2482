package state

import "github.com/tidwall/btree"

// A table holds, in order, small records that every task changes. Those that no clone shares are changed in place.
type table[K rowKey[K], V any] struct {
	rows   *btree.BTreeG[row[K, V]]
	recent recent[K, cell[V]]
}

type rowKey[K any] interface {
	comparable
	compare(K) int
	hash() uint64
}

type row[K, V any] struct {
	key K
	*cell[V]
}

type cell[V any] struct {
	value  V
	writer *byte
}

func newTable[K rowKey[K], V any]() table[K, V] {
	return table[K, V]{rows: newTree(func(a, b row[K, V]) int { return a.key.compare(b.key) })}
}

func (t *table[K, V]) clone() table[K, V] { return table[K, V]{rows: t.rows.Copy()} }

// get returns a record or, if there is none, a zero one.
func (t *table[K, V]) get(key K) (value V) {
	if c := t.recent.get(key.hash(), key); c != nil {
		return c.value
	} else if r, found := t.rows.Get(row[K, V]{key: key}); found {
		return r.value
	}
	return value
}

// edit is get for a writer that is to change the record.
func (t *table[K, V]) edit(writer *byte, key K) *V {
	c := t.recent.get(key.hash(), key)
	if c != nil && c.writer == writer {
		return &c.value
	}
	c = &cell[V]{t.get(key), writer}
	t.rows.Set(row[K, V]{key, c})
	t.recent.put(key.hash(), key, c, min(spread*t.rows.Len(), mostRecentRows))
	return &c.value
}

// mostRecentRows is enough for those in use, where a ledger has many more of past days.
const mostRecentRows = 1 << 16

func (t *table[K, V]) delete(key K) {
	t.rows.Delete(row[K, V]{key: key})
	t.recent.put(key.hash(), key, nil, 0)
}

// ascend visits the records from a key on, until visit returns false.
func (t *table[K, V]) ascend(from K, visit func(V) bool) {
	t.rows.Ascend(row[K, V]{key: from}, func(r row[K, V]) bool { return visit(r.value) })
}
