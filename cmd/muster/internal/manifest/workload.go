package manifest

import (
	"io"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/sim"
)

// Workload is what one file holds for the simulator.
type Workload struct {
	sim.Workload
	// Foreign is the documents for [AddToWorkload], once they are translated.
	Foreign []Document
}

// ReadWorkload reads the objects of a manifest with the simulator's own fields, and what it needs of a status.
func ReadWorkload(file string, r io.Reader) (*Workload, error) {
	text, err := workloadBounds.read(file, r)
	if err != nil {
		return nil, err
	}
	d, w := decoder{file}, &Workload{}
	if parsePlain(text, func(n *yaml.Node, listed bool) bool { return d.workload([]*yaml.Node{n}, listed, w) == nil }) {
		return w, nil
	}
	// Every error comes from here, so it is the same however the file is written.
	roots, err := workloadBounds.parse(file, text)
	if err != nil {
		return nil, err
	}
	w = &Workload{}
	return w, d.workload(roots, false, w)
}

func (d decoder) workload(nodes []*yaml.Node, listed bool, w *Workload) error {
	return d.objects(nodes, listed, func(n *yaml.Node, entries []entry) error {
		if !isForeign(entries) {
			return d.simulated(n, entries, &w.Workload)
		}
		doc, err := d.document(n, entries)
		w.Foreign = append(w.Foreign, doc)
		return err
	})
}

const noWorkflows = "a workflow cannot be simulated: leave it out, or give its steps as jobs. `muster plan` shows when its instances are planned"

// AddToWorkload adds a translated object. The policy is none: it is changed in place.
func AddToWorkload(doc Document, w *sim.Workload) error {
	source := doc.String()
	switch o := doc.Object.(type) {
	case *api.Job:
		w.Jobs = append(w.Jobs, &sim.Sourced[sim.Job]{Source: source, Object: sim.Job{Job: *o}})
	case *api.Service:
		w.Services = append(w.Services, sim.Sourced[sim.Service]{Source: source, Object: sim.Service{Service: *o, JobsBefore: len(w.Jobs)}})
	case *api.Balancer:
		w.Balancers = append(w.Balancers, sim.Sourced[api.Balancer]{Source: source, Object: *o})
	case *api.Queue:
		w.Queues = append(w.Queues, sim.Sourced[api.Queue]{Source: source, Object: *o})
	case *api.Workflow:
		return doc.Errorf(noWorkflows)
	}
	return nil
}

func (d decoder) simulated(n *yaml.Node, entries []entry, w *sim.Workload) error {
	kind := valueOf(entries, "kind")
	if kind == nil {
		return d.at(n).Errorf("the object has no kind: add kind: %s, %s, %s, %s, %s, %s or %s",
			api.KindJob, api.KindService, api.KindNode, api.KindQueue, api.KindReservation, api.KindBalancer, api.KindPolicy)
	}
	if kind.Value == api.KindJob { // as most are
		return d.job(n, entries, w)
	}
	object, err := api.NewObject(strings.TrimSpace(kind.Value))
	if err != nil {
		return d.at(kind).Errorf("%w", err)
	}
	switch object.(type) {
	case *api.Job:
		return d.job(n, entries, w)
	case *api.Service:
		v := grow(&w.Services)
		err := readInto(d, n, entries, v, "job")
		v.Object.JobsBefore = len(w.Jobs)
		return err
	case *api.Balancer:
		return readInto(d, n, entries, grow(&w.Balancers))
	case *api.Node:
		return readInto(d, n, entries, grow(&w.Nodes), "state", "capacity", "onlyuser", "submitonly", "oversell", "numapolicy", "numa", "gpus")
	case *api.Queue:
		return readInto(d, n, entries, grow(&w.Queues), "state")
	case *api.Reservation:
		return readInto(d, n, entries, grow(&w.Reservations))
	case *api.Policy:
		return readInto(d, n, entries, &w.Policy)
	case *api.Workflow:
		return d.at(kind).Errorf(noWorkflows)
	case *api.Document:
		return nil // which no decision depends on
	}
	return d.at(kind).Errorf("kind %s cannot be simulated: leave it out", clip(kind.Value))
}

func (d decoder) job(n *yaml.Node, entries []entry, w *sim.Workload) error {
	j := &sim.Sourced[sim.Job]{}
	w.Jobs = append(w.Jobs, j)
	return readInto(d, n, entries, j, "state", "submitted", "started", "ended")
}

func grow[T any](list *[]T) *T {
	*list = append(*list, *new(T))
	return &(*list)[len(*list)-1]
}

// readInto replaces an object. Of its status it reads only some fields, so that a later release may print others.
func readInto[T any](d decoder, n *yaml.Node, entries []entry, into *sim.Sourced[T], ofStatus ...string) error {
	*into = sim.Sourced[T]{Source: d.at(n).String()}
	fields := make([]entry, 0, len(entries))
	for _, e := range entries {
		switch key := fold(e.key.Value); {
		case key == "kind", key == "status" && (len(ofStatus) == 0 || isNull(e.value)):
			continue
		case key == "status":
			status, err := d.entries(e.value, key, fold)
			if err != nil {
				return err
			}
			e.value = &yaml.Node{Kind: yaml.MappingNode}
			for _, s := range status {
				if slices.Contains(ofStatus, fold(s.key.Value)) {
					e.value.Content = append(e.value.Content, s.key, s.value)
				}
			}
		}
		fields = append(fields, e)
	}
	return d.fields(fields, reflect.ValueOf(&into.Object).Elem(), "")
}

func valueOf(entries []entry, key string) *yaml.Node {
	if i := slices.IndexFunc(entries, func(e entry) bool { return fold(e.key.Value) == key }); i >= 0 {
		return entries[i].value
	}
	return nil
}
