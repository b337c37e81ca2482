package fit

import (
	"cmp"
	"math"
	"slices"
)

const (
	// exactUpTo is the most NUMA nodes on which the narrowest set is always found, and without allocating.
	exactUpTo = 16
	// narrowWork is the steps after which a search of more nodes settles for the best so far.
	narrowWork = 1 << 10
	// fullPart is what covering all of one need adds to an offer's worth.
	fullPart = 1 << 20
)

// What a NUMA node offers to a request.
const (
	freeCPUs = iota
	freeGPUs // that have room for the request's share
	freeMem
	// worth sums the parts of those three needs that it covers. Needing it too rules out early the
	// sets that could cover each need but not all at once.
	worth
	wholeCPUs // on free cores: wished for, never needed
	measures
)

type amounts [measures]int64

func (a amounts) minus(b *amounts) amounts {
	for i := range a {
		a[i] -= b[i]
	}
	return a
}

func (a *amounts) met() bool { return a[freeCPUs] <= 0 && a[freeGPUs] <= 0 && a[freeMem] <= 0 }

// worthTo is the worth of an offer to a need, rounded up.
func (a *amounts) worthTo(need *amounts) (sum int64) {
	for i := range worth {
		if need[i] > 0 {
			sum += int64(math.Ceil(float64(min(a[i], need[i])) / float64(need[i]) * fullPart))
		}
	}
	return sum
}

// An offer is one NUMA node, as one request sees it.
type offer struct {
	has amounts
	// ranked, in the i-th offer, is the index of the offer that has the i-th most of each measure.
	ranked [measures]int32
	// in marks the set that is being tried, passed the offers that can no longer be added to it,
	// and kept the narrowest set that is known to do.
	in, passed, kept bool
}

// A search looks for sets of NUMA nodes that cover a need.
type search struct {
	offers []offer
	need   amounts
	work   int
}

// survey lists what is free on each NUMA node, in room if that is large enough.
func (m *Machine) survey(taken *Taken, r *Request, room []offer) search {
	gpus, share := r.gpus()
	need := amounts{freeCPUs: int64(r.CPUs), freeGPUs: int64(gpus)}
	offers := slices.Grow(room, len(m.nodes))[:len(m.nodes)]
	var mem int64
	for i := range m.nodes {
		n, o := &m.nodes[i], &offers[i]
		o.has[freeCPUs], o.has[freeMem] = int64(n.cpus.Len()-n.cpus.Common(taken.CPUs)), n.freeMem(taken)
		mem += o.has[freeMem]
	}
	if m.binds && (mem >= r.Mem || m.policyFor(r) > BestEffort) {
		need[freeMem] = r.Mem
	}
	for gpu := 0; gpus > 0 && gpu < len(m.gpus); gpu++ {
		switch home := m.gpus[gpu].home; {
		case m.freeOf(taken.GPUs, gpu) < share:
		case home == anywhere:
			need[freeGPUs]--
		default:
			offers[home].has[freeGPUs]++
		}
	}
	return search{offers: offers, need: need}
}

// narrowest finds the fewest offers that cover the need, and marks them as kept. It returns 0 if that takes more than limit.
func (s *search) narrowest(limit int) int {
	for i := range s.offers {
		if left := s.need.minus(&s.offers[i].has); left.met() {
			s.offers[i].kept = true
			return 1
		}
	}
	if limit == 1 {
		return 0
	}
	width := s.greedy()
	if width == 0 || width == 2 {
		return width
	}
	s.rank(wholeCPUs)
	if s.work = narrowWork; len(s.offers) <= exactUpTo {
		s.work = math.MaxInt
	}
	for try := min(width-1, limit); try > 1 && s.cover(0, try, s.need); try-- {
		width = try
	}
	if width > limit {
		return 0
	}
	return width
}

// greedy keeps the offer that covers most of what is missing, until nothing is. It returns their number, or 0 if all are too little.
func (s *search) greedy() (width int) {
	for need := s.need; !need.met(); width++ {
		var part [worth]float64
		for d := range part {
			part[d] = fullPart / float64(max(need[d], 1))
		}
		best, most := 0, int64(0)
		for i := range s.offers {
			if o := &s.offers[i]; !o.kept {
				var covered int64
				for d := range part {
					covered += int64(math.Ceil(float64(max(min(o.has[d], need[d]), 0)) * part[d]))
				}
				if covered > most {
					best, most = i, covered
				}
			}
		}
		if most == 0 {
			return 0
		}
		s.offers[best].kept, need = true, need.minus(&s.offers[best].has)
	}
	return width
}

// rank orders the offers by each measure before end.
func (s *search) rank(end int) {
	s.need[worth] = s.need.worthTo(&s.need)
	for i := range s.offers {
		s.offers[i].has[worth] = s.offers[i].has.worthTo(&s.need)
	}
	var room [exactUpTo]int32
	order := room[:0]
	for i := range s.offers {
		order = append(order, int32(i))
	}
	for d := range end {
		slices.SortFunc(order, func(a, b int32) int {
			return cmp.Or(cmp.Compare(s.offers[b].has[d], s.offers[a].has[d]), cmp.Compare(a, b))
		})
		for i, index := range order {
			s.offers[i].ranked[d] = index
		}
	}
}

// at is the i-th offer in the order of search, which is by worth.
func (s *search) at(i int) *offer { return &s.offers[s.offers[i].ranked[worth]] }

// cover reports whether n more offers, of those from the one at from, cover the need, and then keeps the set.
func (s *search) cover(from, n int, need amounts) bool {
	if n == 0 {
		for i := 0; need.met() && i < len(s.offers); i++ {
			s.offers[i].kept = s.offers[i].in
		}
		return need.met()
	}
	found, i := false, from
	for ; !found && i+n <= len(s.offers) && s.work > 0; i++ {
		o := s.at(i)
		// An offer that is no better than one that has just failed fails too.
		if i == from || !o.has.atMost(&s.at(i-1).has, &need) {
			if s.work--; !s.reaches(n, &need) {
				break
			}
			o.in, o.passed = true, true
			found = s.cover(i+1, n-1, need.minus(&o.has))
		}
		o.in, o.passed = false, true
	}
	s.reopen(from, i)
	return found
}

// atMost reports whether b covers as much as a of every need.
func (a *amounts) atMost(b, need *amounts) bool {
	for d := range worth {
		if min(a[d], need[d]) > b[d] {
			return false
		}
	}
	return true
}

func (s *search) reopen(from, to int) {
	for i := from; i < to; i++ {
		s.at(i).passed = s.at(i).in
	}
}

// reaches reports whether each need, on its own, can be covered by n offers that have not been passed.
func (s *search) reaches(n int, need *amounts) bool {
	for d := worth; d >= 0; d-- {
		if need[d] > 0 && s.most(d, n) < need[d] {
			return false
		}
	}
	return true
}

// most is the most of a measure that n offers have, of those not passed.
func (s *search) most(d, n int) (sum int64) {
	for i := 0; n > 0 && i < len(s.offers); i++ {
		if o := &s.offers[s.offers[i].ranked[d]]; !o.passed {
			sum, n = sum+o.has[d], n-1
		}
	}
	return sum
}

// least is the opposite of most.
func (s *search) least(d, n int) (sum int64) {
	for i := len(s.offers) - 1; n > 0 && i >= 0; i-- {
		if o := &s.offers[s.offers[i].ranked[d]]; !o.passed {
			sum, n = sum+o.has[d], n-1
		}
	}
	return sum
}
