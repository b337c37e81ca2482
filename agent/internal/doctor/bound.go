package doctor

import (
	"strings"

	"github.com/muster/muster/internal/wire"
)

// Bound cuts down what a node has said, since it may be a mere worker. The result shares no memory with it.
func Bound(c wire.Checkup) wire.Checkup {
	const mostGPUs, mostFeatures, mostDisks = 1 << 10, 8, 2
	c.HTTP, c.StuckCount = clip(c.HTTP, 60), max(c.StuckCount, len(c.Stuck))
	c.GPUFaults = firstOf(c.GPUFaults, mostGPUs, func(fault string) string { return clip(fault, 100) })
	c.Stuck = firstOf(c.Stuck, 1, func(s wire.Stuck) wire.Stuck { return wire.Stuck{Key: s.Key, Message: clip(s.Message, mostText)} })
	c.Disks = firstOf(c.Disks, mostDisks, func(d wire.Disk) wire.Disk {
		d.Path, d.Fault = clip(d.Path, mostText), clip(d.Fault, mostText)
		return d
	})
	if c.Confinement != nil {
		f := *c.Confinement
		f.OnlyUser, f.Why, f.Broken, f.NoEBPF = clip(f.OnlyUser, 60), clip(f.Why, mostText), clip(f.Broken, mostText), clip(f.NoEBPF, mostText)
		f.Unenforced = firstOf(f.Unenforced, mostFeatures, func(name string) string { return clip(name, 20) })
		c.Confinement = &f
	}
	return c
}

const mostText = 400

func clip(s string, most int) string {
	if len(s) > most {
		s = s[:most] + "…"
	}
	return strings.ToValidUTF8(s, "?")
}

func firstOf[T any](all []T, most int, bound func(T) T) (first []T) {
	for _, one := range all[:min(len(all), most)] {
		first = append(first, bound(one))
	}
	return first
}
