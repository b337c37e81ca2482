package slurm

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/api"
)

func (c *control) updateNodes(list string, all []assignment) error {
	var state, reason string
	for _, a := range all {
		switch a.field {
		case "state":
			state = strings.ToUpper(a.value)
		case "reason":
			reason = strings.Trim(a.value, `"`)
		default:
			return c.notSupported(a)
		}
	}
	drain := api.Drain{Reason: reason}
	change := func(name string) error { return c.client().DrainNode(c.ctx, name, drain) }
	switch state {
	case "RESUME", "UNDRAIN", "IDLE":
		change = func(name string) error { return c.client().UndrainNode(c.ctx, name) }
	case "DOWN", "DRAIN":
		if reason == "" {
			return c.refuse("You must specify a reason when DOWNING or DRAINING a node. Request denied")
		} else if state == "DOWN" { // its tasks are evicted at once
			drain.Deadline = new(api.Duration(0))
		}
	default:
		return errors.New("give State=DRAIN, DOWN or RESUME")
	}
	names, err := expandHosts(list)
	if err != nil {
		return err
	}
	cl, err := c.loadCluster()
	if err != nil {
		return err
	} else if len(names) == 0 || slices.ContainsFunc(names, func(name string) bool { return cl.host(name) == nil }) {
		return c.refuse("slurm_update error: Invalid node name specified")
	}
	for _, name := range names {
		if err := change(name); err != nil {
			return c.refuse("slurm_update error: %v", reworded(err))
		}
	}
	return nil
}

// updatePartition applies the queue again with some fields changed. One that has resized as its parent does starts from those settings.
func (c *control) updatePartition(name string, all []assignment) error {
	cl, err := c.loadCluster()
	if err != nil {
		return err
	}
	p := cl.partition(name)
	if p == nil {
		return c.refuse("slurm_update error: Invalid partition name specified")
	}
	q, resize := *p.queue, *cmp.Or(p.resize, &api.ResizePolicy{})
	var setState func() error
	for _, a := range all {
		hint, ok := "minutes, or [days-]hours:minutes:seconds", true
		switch state := strings.ToUpper(a.value); {
		case a.field == "state" && state == "UP":
			setState = func() error { return c.client().OpenQueue(c.ctx, name) }
		case a.field == "state":
			setState, hint, ok = func() error { return c.client().CloseQueue(c.ctx, name) }, "UP or DRAIN", state == "DRAIN"
		case a.field == "maxtime":
			q.MaxTime, ok = readLimit(a.value)
		case a.field == "defaulttime":
			q.Defaults.Time, ok = readLimit(a.value)
		case a.field == "defmempernode":
			q.Defaults.Mem, err = megabytes("mem", a.value)
			hint, ok = "megabytes", err == nil
		default:
			if hint, ok = setAdapt(&resize, a); hint == "" {
				return c.notSupported(a)
			}
			q.Resize = &resize
		}
		if !ok {
			return a.invalid(hint)
		}
	}
	if q.Status = nil; slices.ContainsFunc(all, func(a assignment) bool { return a.field != "state" }) {
		var applied []api.Applied
		if applied, err = c.client().Apply(c.ctx, []api.Object{&q}, false); err == nil {
			for _, warning := range applied[0].Warnings {
				c.warnf("%s", warning)
			}
		}
	}
	if err == nil && setState != nil {
		err = setState()
	}
	if err != nil {
		return c.refuse("slurm_update error: %v", reworded(err))
	}
	return nil
}

// setAdapt sets one of the fields of resizing. hint says what it takes, and is empty for any other field.
func setAdapt(r *api.ResizePolicy, a assignment) (hint string, ok bool) {
	const modes = "INC_DEC, INC, DEC or NONE"
	word := strings.ReplaceAll(strings.ToLower(a.value), "_", "-")
	isMode := slices.Contains([]api.ResizeMode{api.ResizeIncDec, api.ResizeInc, api.ResizeDec, api.ResizeNone}, api.ResizeMode(word))
	n, err := strconv.ParseFloat(a.value, 64)
	seconds := func(n float64) api.Duration { return api.Duration(math.Round(n)) * api.Duration(time.Second) }
	switch a.field {
	case "adaptschedinterval":
		r.Interval = seconds(n * 60)
		return "minutes, above 0 and up to 180", err == nil && n*60 >= 0.5 && n <= 180
	case "adaptminjobelapsed":
		r.MinElapsed = seconds(n)
		return "seconds", err == nil && n >= 0 && n <= math.MaxInt32
	case "adaptcpumode":
		r.CPU = api.ResizeMode(word)
		return modes, isMode
	case "adaptmemmode":
		r.Mem = api.ResizeMode(word)
		return modes, isMode
	case "adaptmembasis":
		r.MemBasis = api.MemBasis(word)
		return "MAX or AVE", r.MemBasis == api.BasisMax || r.MemBasis == api.BasisAve
	}
	return "", false
}

// adaptText shows the settings as [setAdapt] takes them.
func adaptText(r *api.ResizePolicy) string {
	const usualInterval = api.Duration(10 * time.Minute)
	mode := func(m api.ResizeMode) string {
		return strings.ToUpper(strings.ReplaceAll(string(cmp.Or(m, api.ResizeNone)), "-", "_"))
	}
	return fmt.Sprintf("AdaptSchedInterval=%.5g AdaptMinJobElapsed=%.0f AdaptCpuMode=%s AdaptMemMode=%s AdaptMemBasis=%s",
		time.Duration(cmp.Or(r.Interval, usualInterval)).Minutes(), time.Duration(r.MinElapsed).Seconds(), mode(r.CPU), mode(r.Mem),
		strings.ToUpper(string(cmp.Or(r.MemBasis, api.BasisMax))))
}
