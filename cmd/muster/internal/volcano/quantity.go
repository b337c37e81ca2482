package volcano

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
)

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// quantity reads an amount in thousandths of its unit, or in whole ones, rounded up.
func quantity(f field, scale resource.Scale) int64 {
	const longest, farthest, most = 40, 30, 1 << 62
	text := f.word()
	_, power, _ := strings.Cut(strings.ToLower(text), "e")
	// The parser would work out 1e-999999999 digit by digit.
	if n, _ := strconv.Atoi(power); len(text) > longest || n > farthest || n < -farthest {
		f.refuse("%s is out of range", quote(text))
		return 0
	}
	q, err := resource.ParseQuantity(text)
	switch {
	case err != nil || !strings.ContainsAny(text, "0123456789"):
		f.refuse("%s is not a quantity of Kubernetes: write 2, 500m, 512Mi or 1G", quote(text))
	case q.Sign() < 0:
		f.refuse("must not be negative")
	case q.Cmp(*resource.NewScaledQuantity(most, scale)) > 0:
		f.refuse("%s is out of range", quote(text))
	default:
		return q.ScaledValue(scale)
	}
	return 0
}

func cpus(f field) api.CPUs { return api.CPUs(quantity(f, resource.Milli)) }

func size(f field) api.Size {
	n := api.Size(quantity(f, 0))
	if n > 0 && n < api.MiB {
		f.refuse("%s is %d bytes in Kubernetes, and the least is 1Mi", quote(f.word()), n)
	}
	return n
}

// count reads an extended resource, which comes in whole units.
func count(f field) int64 {
	n := quantity(f, resource.Milli)
	if n%1000 != 0 {
		f.refuse("%s must be a whole number", quote(f.word()))
	}
	return n / 1000
}

func isGPU(name string) bool { return name == "nvidia.com/gpu" || name == "volcano.sh/gpu-number" }

// bounds reads a queue's amounts. In a capability, Volcano takes 0 CPUs or memory for no limit.
func bounds(f field, capability bool) (b api.Bounds) {
	for _, e := range f.entries() {
		switch name := e.key(); {
		case name == "cpu":
			if n := cpus(e); n > 0 || !capability {
				b.CPUs = &n
			}
		case name == "memory":
			if n := size(e); n > 0 || !capability {
				b.Mem = &n
			}
		case isGPU(name):
			b.GPUs = new(api.GPUs(count(e)) * api.GPU)
		case name != "pods" && name != "ephemeral-storage" && !strings.ContainsAny(name, "/-"):
			e.refuse(unknownResource)
		default:
			e.drop("queues divide only cpu, memory and nvidia.com/gpu")
		}
	}
	return b
}

const unknownResource = "is no resource of Kubernetes: use cpu, memory, ephemeral-storage, or a name with a domain such as nvidia.com/gpu"

// resources reads a container's. The pool has one amount of each, which is both booked and the limit.
func resources(f field) (r api.Resources) {
	const leastCPUs = api.CPU / 100
	requests, limits := f.get("requests"), f.get("limits")
	f.get("claims").forbid("the pool has no resource claims")
	all := slices.Concat(requests.entries(), limits.entries())
	if len(all) > 2*limit.Counted {
		f.refuse("has more than %d resources", limit.Counted)
		return r
	}
	for _, e := range all {
		name := e.key()
		request, limit := requests.lookUp(name), limits.lookUp(name)
		switch {
		case name == "cpu":
			booked, most := pair(request, limit, cpus)
			if r.CPUs = booked; booked == 0 {
				r.CPUs = most
			} else if most > booked {
				limit.warn("not carried over: a task is held to the %s CPUs that it requests", booked)
			}
			if r.CPUs > 0 && r.CPUs < leastCPUs {
				r.CPUs = leastCPUs
				e.warn("is raised to 10m, the least that a task can book")
			}
		case name == "memory":
			booked, most := pair(request, limit, size)
			if r.Mem = max(booked, most); most == 0 && booked > 0 {
				request.warn("is also a hard limit here: a task that uses more is killed")
			} else if booked != most {
				request.warn("not carried over: a task books its limit, %s", most.Rounded())
			}
		case name == "ephemeral-storage":
			booked, _ := pair(request, limit, size)
			if r.Scratch = booked; limit.given() {
				limit.warn("is not enforced: %s of scratch is booked", booked.Rounded())
			}
		case strings.HasPrefix(name, "hugepages-"):
			e.forbid("the pool does not book huge pages")
		case !strings.Contains(name, "/"):
			e.refuse(unknownResource)
		default:
			n, most := pair(request, limit, count)
			switch {
			case limit.given() && n != most:
				request.refuse("must equal its limit, as for any extended resource")
			case isGPU(name):
				r.GPUs = api.GPUs(n) * api.GPU
			case n > 0 && r.Counted == nil:
				r.Counted = api.Counted{name: n}
			case n > 0:
				r.Counted[name] = n
			}
		}
	}
	return r
}

// pair reads a request, which is by default the limit, and the limit or 0.
func pair[N ~int64](request, limit field, read func(field) N) (booked, most N) {
	if limit.given() {
		most = read(limit)
	}
	if booked = most; request.given() {
		booked = read(request)
	}
	if limit.given() && booked > most {
		request.refuse("is above its limit, %s", limit.word())
	}
	return booked, most
}
