package sim

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/muster/muster/api"
)

// Bounds on a series, which keep its sums and its end within what the core can count.
const (
	maxUsedMem    = api.Size(64 << 40)
	longestSeries = 100 * 365 * 24 * time.Hour
)

// Usage is what a task demands from its start. Each sample holds for Every, and the last of a list from then on.
type Usage struct {
	Every api.Duration `json:"every"`
	// Of a resource that has no list it uses what it books.
	CPUs []Demand   `json:"cpus"`
	Mem  []api.Size `json:"mem"`
}

// Demand is a number of CPUs that has been measured, and so may be written with more digits than count.
type Demand api.CPUs

// UnmarshalText reads what [api.ParseCPUs] does, and rounds finer numbers.
func (d *Demand) UnmarshalText(text []byte) error {
	if n, err := strconv.ParseFloat(string(text), 64); err == nil && n >= 0 && n <= MaxNodeCPUs {
		*d = Demand(math.Round(n * float64(api.CPU)))
		return nil
	}
	return (*api.CPUs)(d).UnmarshalText(text)
}

// UnmarshalJSON reads a number or a string.
func (d *Demand) UnmarshalJSON(data []byte) error {
	if text, err := strconv.Unquote(string(data)); err == nil {
		data = []byte(text)
	}
	return d.UnmarshalText(data)
}

func (u *Usage) samples() int { return max(len(u.CPUs), len(u.Mem)) }

// sampleOf is the value at an index of a list, or else its last, or else a fallback.
func sampleOf[T any](list []T, i int, fallback T) T {
	if len(list) == 0 {
		return fallback
	}
	return list[min(i, len(list)-1)]
}

func (u *Usage) validate() error {
	switch {
	case u == nil:
		return nil
	case u.samples() == 0:
		return errors.New("sim.usage has no samples: add cpus or mem, as in {every: 5m, cpus: [1.2, 0.4], mem: [2G, 3G]}")
	case time.Duration(u.Every) < time.Second:
		return fmt.Errorf("sim.usage.every is %s; say how long each sample holds, which is at least 1s", u.Every)
	case time.Duration(u.Every) > longestSeries/time.Duration(u.samples()):
		return fmt.Errorf("sim.usage has %d samples of %s; together they may last 100 years", u.samples(), u.Every)
	case len(u.Mem) > 0 && slices.Max(u.Mem) > maxUsedMem:
		return fmt.Errorf("sim.usage.mem has %s; the limit is %s", slices.Max(u.Mem), maxUsedMem)
	}
	return nil
}

func (w *Workload) validateUsage() error {
	for i := range w.Jobs {
		if err := w.Jobs[i].Object.Sim.Usage.validate(); err != nil {
			return w.Jobs[i].blame(err)
		}
	}
	for i := range w.Services {
		if err := w.Services[i].Object.Sim.Usage.validate(); err != nil {
			return w.Services[i].blame(err)
		}
	}
	return nil
}
