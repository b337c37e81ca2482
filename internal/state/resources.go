package state

import (
	"math"
	"strings"

	"github.com/muster/muster/api"
)

// Resources is an amount of each resource.
type Resources struct {
	CPUs api.CPUs `cbor:"1,keyasint,omitempty"`
	Mem  api.Size `cbor:"2,keyasint,omitempty"`
	GPUs api.GPUs `cbor:"3,keyasint,omitempty"`
}

// Room is an amount on one node.
type Room struct {
	Node   NodeID    `cbor:"1,keyasint"`
	Amount Resources `cbor:"2,keyasint"`
}

// Resource is one kind of resource. Range over [Kinds] for all of them.
type Resource int

// The resources.
const (
	CPUs Resource = iota
	Mem
	GPUs
	Kinds
)

// String is its name in a manifest.
func (k Resource) String() string { return [Kinds]string{"cpus", "mem", "gpus"}[k] }

// Format writes an amount of it, with its unit.
func (k Resource) Format(n int64) string {
	if k == Mem {
		return api.Size(n).Rounded()
	}
	text := api.CPUs(n).String() + [Kinds]string{CPUs: " CPU", GPUs: " GPU"}[k]
	if api.CPUs(n) != api.CPU {
		text += "s"
	}
	return text
}

// Unbounded stands for no limit. Sums stop there, so that no demand overflows.
const Unbounded = 1 << 61

// NoLimit is Unbounded of everything.
var NoLimit = Resources{Unbounded, Unbounded, Unbounded}

// Of is the amount of one resource.
func (r Resources) Of(k Resource) int64 {
	return [Kinds]int64{int64(r.CPUs), int64(r.Mem), int64(r.GPUs)}[k]
}

// Each makes Resources from the amount of each.
func Each(amount func(Resource) int64) Resources {
	return Resources{api.CPUs(amount(CPUs)), api.Size(amount(Mem)), api.GPUs(amount(GPUs))}
}

// Covers reports whether r has enough of everything that o has any of.
func (r Resources) Covers(o Resources) bool {
	return (r.CPUs >= o.CPUs || o.CPUs <= 0) && (r.Mem >= o.Mem || o.Mem <= 0) && (r.GPUs >= o.GPUs || o.GPUs <= 0)
}

// Short returns the first resource of which r has too little for o, or Kinds.
func (r Resources) Short(o Resources) Resource {
	switch {
	case o.CPUs > 0 && r.CPUs < o.CPUs:
		return CPUs
	case o.Mem > 0 && r.Mem < o.Mem:
		return Mem
	case o.GPUs > 0 && r.GPUs < o.GPUs:
		return GPUs
	}
	return Kinds
}

// Plus is the sum.
func (r Resources) Plus(o Resources) Resources {
	return Resources{min(r.CPUs+o.CPUs, Unbounded), min(r.Mem+o.Mem, Unbounded), min(r.GPUs+o.GPUs, Unbounded)}
}

// Minus is the difference, which may be negative.
func (r Resources) Minus(o Resources) Resources {
	return Resources{r.CPUs - o.CPUs, r.Mem - o.Mem, r.GPUs - o.GPUs}
}

// Beyond is how much more r has than o, or 0, of each.
func (r Resources) Beyond(o Resources) Resources { return r.Minus(o).Max(Resources{}) }

// Min is the lesser of each.
func (r Resources) Min(o Resources) Resources {
	return Resources{min(r.CPUs, o.CPUs), min(r.Mem, o.Mem), min(r.GPUs, o.GPUs)}
}

// Max is the greater of each.
func (r Resources) Max(o Resources) Resources {
	return Resources{max(r.CPUs, o.CPUs), max(r.Mem, o.Mem), max(r.GPUs, o.GPUs)}
}

// Times is n of r.
func (r Resources) Times(n int) Resources {
	return Each(func(k Resource) int64 {
		if n > 0 && r.Of(k) > Unbounded/int64(n) {
			return Unbounded
		}
		return r.Of(k) * int64(n)
	})
}

// Holds is how many of o fit in r.
func (r Resources) Holds(o Resources) int {
	most := int64(math.MaxInt32)
	for k := range Kinds {
		if o.Of(k) > 0 {
			most = min(most, r.Of(k)/o.Of(k))
		}
	}
	return int(max(most, 0))
}

func (r Resources) String() string {
	parts := []string{CPUs.Format(r.Of(CPUs)), Mem.Format(r.Of(Mem))}
	if r.GPUs == 0 {
		return strings.Join(parts, " and ")
	}
	return strings.Join(parts, ", ") + " and " + GPUs.Format(r.Of(GPUs))
}

func bounded(b api.Bounds) Resources {
	return Resources{orUnbounded(b.CPUs), orUnbounded(b.Mem), orUnbounded(b.GPUs)}
}

func (r Resources) bounds() api.Bounds {
	return api.Bounds{CPUs: ifBounded(r.CPUs), Mem: ifBounded(r.Mem), GPUs: ifBounded(r.GPUs)}
}

func orUnbounded[T ~int64](n *T) T {
	if n == nil {
		return Unbounded
	}
	return *n
}

func ifBounded[T ~int64](n T) *T {
	if n == Unbounded {
		return nil
	}
	return &n
}
