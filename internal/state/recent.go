package state

// recent finds the records that a state has lately changed, with one visit to memory where a large tree takes many. It may forget any.
// Only commands write to it, and a clone starts without.
type recent[K comparable, V any] struct {
	// slots has a power of two. puts counts those since it last grew.
	slots []recentSlot[K, V]
	puts  int
}

type recentSlot[K comparable, V any] struct {
	hash  uint64
	key   K
	value *V
}

func (r *recent[K, V]) slot(hash uint64) *recentSlot[K, V] {
	return &r.slots[hash&uint64(len(r.slots)-1)]
}

func (r *recent[K, V]) get(hash uint64, key K) *V {
	if len(r.slots) == 0 {
		return nil
	}
	if s := r.slot(hash); s.hash == hash && s.key == key {
		return s.value
	}
	return nil
}

// put notes a record or, for nil, that there is none. It grows toward so many slots, as fast as it is used.
func (r *recent[K, V]) put(hash uint64, key K, value *V, slots int) {
	if r.puts++; len(r.slots) == 0 || len(r.slots) < slots && 2*r.puts >= len(r.slots) {
		old := r.slots
		r.slots, r.puts = make([]recentSlot[K, V], max(2*len(old), 1)), 0
		for _, s := range old {
			if s.value != nil {
				*r.slot(s.hash) = s
			}
		}
	}
	*r.slot(hash) = recentSlot[K, V]{hash, key, value}
}

// hashOf is FNV-1a, folded since only the low bits choose a slot.
func hashOf[S ~string](s S) uint64 {
	hash := uint64(14695981039346656037)
	for i := range len(s) {
		hash = (hash ^ uint64(s[i])) * 1099511628211
	}
	return hash ^ hash>>32
}

// spread is the number of slots for each record whose key is hashed, so that few share one.
const spread = 4
