package agent

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/agent/internal/leader"
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
)

// resources is [Config.Resources] as numbers. What is nil is for the node to find.
type resources struct {
	counted api.Counted
	scratch *api.Size
	gpus    *int
}

func parseResources(cfg Config) (r resources, err error) {
	r.counted = api.Counted{}
	for _, name := range slices.Sorted(maps.Keys(cfg.Resources)) {
		text := strings.TrimSpace(cfg.Resources[name])
		n, notNumber := strconv.ParseInt(text, 10, 64)
		switch lower := strings.ToLower(name); {
		case lower == "scratch":
			size, err := api.ParseSize(text)
			if err != nil {
				return r, fmt.Errorf("resource scratch: %w", err)
			} else if size > limit.Count {
				return r, fmt.Errorf("resource scratch is %s; the limit is %s", size, api.Size(limit.Count))
			}
			r.scratch = &size
		case lower == "cpus" || lower == "mem":
			return r, fmt.Errorf("%s is not a counted resource: give --%s", lower, lower)
		case notNumber != nil:
			return r, fmt.Errorf("resource %.60q is %.60q; it must be a whole number", name, text)
		case lower != "gpus":
			r.counted[name] = n
		case cfg.Enforce != "none":
			return r, fmt.Errorf("resource gpus is %d, but a node finds its GPUs itself; only --enforce none may make some up", n)
		case n < 0 || n > leader.MaxGPUs:
			return r, fmt.Errorf("resource gpus is %d; it must be from 0 to %d", n, leader.MaxGPUs)
		default:
			r.gpus = new(int(n))
		}
	}
	return r, r.counted.Validate()
}
