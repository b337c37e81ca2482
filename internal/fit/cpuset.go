package fit

import (
	"iter"
	"math/bits"
	"slices"
	"strconv"
	"strings"
)

// CPUSet is a set of the numbers of CPUs, or of GPUs or NUMA nodes, as bits. It is never changed in place, and
// has no zero word at its end, so that equal sets are equal slices.
type CPUSet []uint64

// NewCPUSet makes a set of CPUs.
func NewCPUSet(cpus ...int) CPUSet {
	if len(cpus) == 0 {
		return nil
	}
	s := make(CPUSet, slices.Max(cpus)/64+1)
	for _, cpu := range cpus {
		s[cpu/64] |= 1 << (cpu % 64)
	}
	return s
}

// Has reports whether a CPU is in the set.
func (s CPUSet) Has(cpu int) bool { return cpu/64 < len(s) && s[cpu/64]&(1<<(cpu%64)) != 0 }

// Len is the number of CPUs.
func (s CPUSet) Len() (n int) {
	for _, word := range s {
		n += bits.OnesCount64(word)
	}
	return n
}

// Common is the number of CPUs in both sets.
func (s CPUSet) Common(o CPUSet) (n int) {
	for i := range min(len(s), len(o)) {
		n += bits.OnesCount64(s[i] & o[i])
	}
	return n
}

// Union is the CPUs in either set.
func (s CPUSet) Union(o CPUSet) CPUSet {
	if len(s) < len(o) {
		s, o = o, s
	}
	s = slices.Clone(s)
	for i, word := range o {
		s[i] |= word
	}
	return s
}

// Without is the CPUs of s that are not in o.
func (s CPUSet) Without(o CPUSet) CPUSet {
	s = slices.Clone(s)
	for i := range min(len(s), len(o)) {
		s[i] &^= o[i]
	}
	return s.trimmed()
}

// within is the CPUs in both sets.
func (s CPUSet) within(o CPUSet) CPUSet {
	s = slices.Clone(s[:min(len(s), len(o))])
	for i := range s {
		s[i] &= o[i]
	}
	return s.trimmed()
}

func (s CPUSet) trimmed() CPUSet {
	for len(s) > 0 && s[len(s)-1] == 0 {
		s = s[:len(s)-1]
	}
	return s
}

// All yields the CPUs in rising order.
func (s CPUSet) All() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, word := range s {
			for ; word != 0; word &= word - 1 {
				if !yield(i*64 + bits.TrailingZeros64(word)) {
					return
				}
			}
		}
	}
}

// String is the kernel's list format: "0-3,8".
func (s CPUSet) String() string {
	var b strings.Builder
	for cpu := range s.All() {
		switch {
		case cpu == 0 || !s.Has(cpu-1):
			b.WriteString("," + strconv.Itoa(cpu))
		case !s.Has(cpu + 1):
			b.WriteString("-" + strconv.Itoa(cpu))
		}
	}
	return strings.TrimPrefix(b.String(), ",")
}
