package cgroupfs

import (
	"math"
	"strconv"
	"strings"

	"github.com/opencontainers/cgroups"
)

// Pressure is the percentage of the last ten seconds or so in which some process of a group was stalled for want of each.
type Pressure struct {
	CPU    float64 `cbor:"1,keyasint,omitempty"`
	Memory float64 `cbor:"2,keyasint,omitempty"`
	IO     float64 `cbor:"3,keyasint,omitempty"`
}

// Pressure returns nil where the kernel does not measure it.
func (g Group) Pressure() *Pressure {
	if g.Unified == "" {
		return nil
	}
	var p Pressure
	for file, figure := range map[string]*float64{"cpu.pressure": &p.CPU, "memory.pressure": &p.Memory, "io.pressure": &p.IO} {
		content, _ := cgroups.ReadFile(g.Unified, file) // It is missing, or refuses to be read, where it is turned off.
		text, _, _ := strings.Cut(strings.TrimPrefix(content, "some avg10="), " ")
		var err error
		if *figure, err = strconv.ParseFloat(text, 64); err != nil {
			return nil
		}
	}
	return &p
}

// IO reads the bytes that have gone between the group and block devices. They are known only on v2, with the io controller.
func (g Group) IO() (read, written int64, known bool) {
	return g.io(&Counters{})
}

func (g Group) io(r *Counters) (read, written int64, known bool) {
	if !g.IsV2(g.Memory) {
		return 0, 0, false
	}
	content, err := r.read(file{g.Unified, "io.stat"})
	totals := map[string]*int64{"rbytes": &read, "wbytes": &written}
	for field := range strings.FieldsSeq(content) {
		if key, value, _ := strings.Cut(field, "="); totals[key] != nil {
			bytes, _ := strconv.ParseInt(value, 10, 64)
			*totals[key] += min(max(bytes, 0), math.MaxInt64-*totals[key])
		}
	}
	return read, written, err == nil
}
