package api

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/internal/limit"
)

// Resources is what one task asks for, or a sum of such requests.
type Resources struct {
	// CPUs is 1 where a job leaves it out. A whole number gets CPUs of its own; a fraction shares.
	CPUs CPUs `json:"cpus,omitzero"`
	// Mem is a hard limit. A task without one books its queue's default, else 256M for each CPU, and may use what is free.
	Mem Size `json:"mem,omitzero"`
	// GPUs is, for a task, a whole number or a fraction of one GPU.
	GPUs GPUs `json:"gpus,omitzero"`
	// Scratch is local disk, which is booked and not enforced.
	Scratch Size `json:"scratch,omitzero"`
	// Counted stands beside the other fields in JSON and in manifests, as in {cpus: 4, licence: 1}.
	Counted Counted `json:"-"`
}

// Amounts is an amount of each resource that the pool reports; zeros of the first three are written out.
type Amounts struct {
	CPUs    CPUs    `json:"cpus"`
	Mem     Size    `json:"mem"`
	GPUs    GPUs    `json:"gpus"`
	Scratch Size    `json:"scratch,omitzero"`
	Counted Counted `json:"-"`
}

// Counted holds numbers of things that a node or the pool counts, such as licences, by name.
type Counted map[string]int64

// IsZero reports whether r asks for nothing.
func (r Resources) IsZero() bool {
	return r.CPUs == 0 && r.Mem == 0 && r.GPUs == 0 && r.Scratch == 0 && len(r.Counted) == 0
}

// IsZero reports whether there is none of anything.
func (a Amounts) IsZero() bool { return Resources(a).IsZero() }

// These have the fields, and not the methods.
type (
	plainResources Resources
	plainAmounts   Amounts
)

// MarshalJSON writes the counted resources beside the others.
func (r Resources) MarshalJSON() ([]byte, error) {
	return r.Counted.beside(json.Marshal(plainResources(r)))
}

// MarshalJSON writes the counted resources beside the others.
func (a Amounts) MarshalJSON() ([]byte, error) {
	return a.Counted.beside(json.Marshal(plainAmounts(a)))
}

func (c Counted) beside(object []byte, err error) ([]byte, error) {
	if len(c) == 0 || err != nil {
		return object, err
	}
	more, err := json.Marshal(c)
	if len(object) == len("{}") || err != nil {
		return more, err
	}
	return slices.Concat(object[:len(object)-1], []byte(","), more[1:]), nil
}

var builtInResources = []string{"cpus", "mem", "gpus", "scratch"}

// UnmarshalJSON takes any name that it does not know for a counted resource.
func (r *Resources) UnmarshalJSON(data []byte) error {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(data, &fields); err != nil {
		return err
	}
	r.Counted = nil
	for _, name := range sortedKeys(fields) {
		if field := r.builtIn(name); field != nil {
			if err := field.UnmarshalJSON(fields[name]); err != nil {
				return err
			}
			continue
		}
		n, err := strconv.ParseInt(strings.Trim(string(fields[name]), `"`), 10, 64)
		if err != nil {
			return fmt.Errorf("resource %s is none of %v, so it is counted, and %s is not a whole number", quote(name), builtInResources, quote(string(fields[name])))
		}
		if r.Counted == nil {
			r.Counted = Counted{}
		}
		r.Counted[name] = n
	}
	return nil
}

func (r *Resources) builtIn(name string) json.Unmarshaler {
	switch strings.ToLower(name) {
	case "cpus":
		return &r.CPUs
	case "mem":
		return &r.Mem
	case "gpus":
		return &r.GPUs
	case "scratch":
		return &r.Scratch
	}
	return nil
}

// UnmarshalJSON reads what [Resources.UnmarshalJSON] does.
func (a *Amounts) UnmarshalJSON(data []byte) error { return (*Resources)(a).UnmarshalJSON(data) }

// mistakenResources are names that a user can only have meant for one that is built in.
var mistakenResources = map[string]string{
	"cpu": "cpus", "cpus": "cpus", "cores": "cpus", "mem": "mem", "memory": "mem", "ram": "mem", "gpu": "gpus", "gpus": "gpus", "scratch": "scratch",
}

// Validate checks the names and the numbers.
func (c Counted) Validate() error {
	if len(c) > limit.Counted {
		return fmt.Errorf("%d counted resources are too many; the limit is %d", len(c), limit.Counted)
	}
	for _, name := range sortedKeys(c) {
		switch meant := mistakenResources[strings.ToLower(name)]; {
		case meant != "":
			return fmt.Errorf("%s cannot name a counted resource: %s has a field of its own", quote(name), meant)
		case len(name) > maxName || !validKey().MatchString(name):
			return fmt.Errorf("resource %s must be up to %d letters and digits, with . _ - or / between them", quote(name), maxName)
		case c[name] < 0 || c[name] > limit.Count:
			return fmt.Errorf("resource %s is %d; it must be from 0 to %d", name, c[name], int64(limit.Count))
		}
	}
	return nil
}

func (r Resources) validate() error {
	switch {
	case r.CPUs != 0 && (r.CPUs < minCPUs || r.CPUs > maxCPUs):
		return fmt.Errorf("cpus is %s; the least is %s", r.CPUs, minCPUs)
	case r.Mem != 0 && r.Mem < MiB:
		return fmt.Errorf("mem is %d bytes, and the least is 1M: give a unit, such as 512M or 2G", int64(r.Mem))
	case r.Scratch != 0 && r.Scratch < MiB:
		return fmt.Errorf("scratch is %d bytes, and the least is 1M: give a unit, such as 20G", int64(r.Scratch))
	case r.Mem > maxMem:
		return fmt.Errorf("mem is %s; the limit is %s", r.Mem, maxMem)
	case r.Scratch > limit.Count:
		return fmt.Errorf("scratch is %s; the limit is %s", r.Scratch, Size(limit.Count))
	case r.GPUs < 0 || r.GPUs > GPU && r.GPUs%GPU != 0 || CPUs(r.GPUs) > maxCPUs:
		return fmt.Errorf("gpus is %s; it must be a whole number, or a fraction of one GPU", r.GPUs)
	}
	return r.Counted.Validate()
}

// onlyDivided refuses what queues and reservations do not count.
func (r Resources) onlyDivided() error {
	if r.Scratch == 0 && len(r.Counted) == 0 {
		return nil
	}
	names := append(sortedKeys(r.Counted), "scratch")
	return fmt.Errorf("%s cannot be set aside: only cpus, mem and gpus can", quote(names[0]))
}
