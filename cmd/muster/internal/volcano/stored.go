package volcano

import (
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/cmd/muster/internal/manifest"
	"github.com/muster/muster/internal/limit"
)

// Shelf is a sort of stored document, and the first part of their names.
type Shelf string

const (
	jobTemplates      Shelf = "jobtemplate"
	configMaps        Shelf = "configmap"
	priorityClasses   Shelf = "priorityclass"
	balancerTemplates Shelf = "balancerpolicytemplate"
	// queueNames have the path of each queue that Volcano knows by another name.
	queueNames Shelf = "queuename"
)

// Shelves lists all of them.
func Shelves() []Shelf {
	return []Shelf{jobTemplates, configMaps, priorityClasses, balancerTemplates, queueNames}
}

// Prefix is what the names of its documents start with.
func (s Shelf) Prefix() string { return string(s) + "/" }

// shared holds for those that are for the whole pool. The others hold environments, and so are each user's own.
func (s Shelf) shared() bool { return s != jobTemplates && s != configMaps }

func (s Shelf) name(namespace, name string) string {
	if s.shared() || namespace == defaultNamespace {
		return s.Prefix() + name
	}
	return s.Prefix() + namespace + "/" + name
}

func (o *object) shelf() Shelf {
	if !slices.Contains([]string{kindJobTemplate, kindPriorityClass, kindBalancerTemplate, kindConfigMap}, o.kind) {
		return ""
	}
	_, kind, _ := strings.Cut(o.kind, "/")
	return Shelf(kind)
}

// storedName is "" for an object that is not stored.
func (o *object) storedName() string {
	if o.shelf() == "" {
		return ""
	}
	return o.shelf().name(o.namespace, o.name)
}

// store checks an object that others will name, and makes a document of it.
func (t *translator) store(o *object) []api.Object {
	m := o.needName()
	switch o.kind {
	case kindJobTemplate:
		t.storing = true
		if step := t.step(m.name, o.need("spec"), m); !o.refused {
			o.check(step.Validate())
		}
		t.storing = false
	case kindPriorityClass:
		t.checkClass(o)
	case kindBalancerTemplate:
		t.tiers(o.need("spec"))
	case kindConfigMap:
		if conf := schedulerEntry(o.get("data")); conf.given() {
			m.labels.ignore()
			m.annotations.ignore()
			return t.schedulerText(conf)
		}
		configData(o.field)
		o.get("binaryData").drop("only text can become a variable")
		o.get("immutable").drop("a stored document can be applied again", "false")
	}
	m.labels.ignore() // they stay in the text
	m.annotations.ignore()
	text, err := withoutUpkeep(o.value).Marshal()
	if !o.check(err) || m.name == "" {
		return nil
	}
	d := &api.Document{Kind: api.KindDocument, Name: o.storedName(), Shared: o.shelf().shared(), Text: string(text)}
	if o.kind == kindBalancerTemplate {
		if old, was := t.pool.shelf(balancerTemplates)[d.Name]; was && old != d.Text {
			o.get("spec").note("balancers that were made of it earlier keep their tiers until they are applied again")
		}
	}
	return []api.Object{d}
}

// withoutUpkeep leaves out what a cluster has added, which would make the same object seem changed.
func withoutUpkeep(v *manifest.Value) *manifest.Value {
	upkeep := []string{"status", "uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink", "kubectl.kubernetes.io/last-applied-configuration"}
	kept := *v
	kept.Items = nil
	for _, item := range v.Items {
		if item.Key == "metadata" || v.Key == "metadata" && item.Key == "annotations" {
			item = withoutUpkeep(item)
		}
		if !slices.Contains(upkeep, item.Key) {
			kept.Items = append(kept.Items, item)
		}
	}
	return &kept
}

// find opens an object that the files store, or else the pool has. The place that names it is blamed if that cannot be read.
func (t *translator) find(s Shelf, namespace, name string, by field) *object {
	name = s.name(namespace, name)
	if t.stored[name] == nil {
		text, found := t.pool.shelf(s)[name]
		if !found {
			return nil
		}
		v, err := manifest.ReadValue(name, text)
		if !by.check(err) {
			return nil
		}
		t.stored[name] = v
	}
	return t.open(t.stored[name])
}

// missing words the failure to find something.
func (t *translator) missing(kind, name string) string {
	if t.pool.absent() {
		return kind + " " + quote(name) + " is in none of the files"
	} else if !Shelf(strings.ToLower(kind)).shared() {
		return kind + " " + quote(name) + " is neither in the files nor among those that you have applied; each user has their own"
	}
	return kind + " " + quote(name) + " is neither in the files nor in the pool"
}

func configData(configMap field) map[string]string {
	data := map[string]string{}
	for _, e := range configMap.get("data").entries() {
		data[e.key()] = e.text()
	}
	return data
}

// class is what a PriorityClass makes of a job.
type class struct {
	priority int
	critical bool
}

func (t *translator) checkClass(o *object) {
	value := o.need("value")
	n, fallback := value.number(math.MinInt32, 0), o.get("globalDefault").on()
	if n > 1_000_000_000 && !strings.HasPrefix(o.name, "system-") {
		value.refuse("is %d; Kubernetes allows up to 1000000000", n)
	} else if n != clampPriority(n) {
		value.warn("becomes %d, which is the furthest that a priority goes", clampPriority(n))
	}
	if n = clampPriority(n); n > api.DefaultMaxPriority {
		work := "work of this class"
		if fallback {
			work = "work of this class, or of none,"
		}
		value.warn("only admins can apply %s until `muster edit queue` gives its queue a maxPriority of %d", work, n)
	}
	o.get("description").ignore()
	o.get("preemptionPolicy").drop("the policy's preempt holds for all priorities", "PreemptLowerPriority")
}

func clampPriority(n int) int { return max(min(n, limit.Priority), -limit.Priority) }

// class looks up a priorityClassName.
func (t *translator) class(f field) class {
	name := f.word()
	if name == "system-cluster-critical" || name == "system-node-critical" {
		return class{limit.Priority, true}
	}
	o := t.find(priorityClasses, "", name, f)
	switch {
	case o != nil:
		return class{priority: clampPriority(o.get("value").number(math.MinInt32, 0))}
	case t.pool.absent() || t.storing:
		f.warn("not carried over: %s", t.missing("PriorityClass", name))
	default:
		f.refuse("%s", t.missing("PriorityClass", name))
	}
	return class{}
}

// defaultClass is that of work which names none. Of several, Kubernetes takes the lowest.
func (t *translator) defaultClass(by field) class {
	if t.fallback != nil {
		return *t.fallback
	}
	var values []int
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(t.stored)), slices.Sorted(maps.Keys(t.pool.shelf(priorityClasses)))) {
		if name, ok := strings.CutPrefix(name, priorityClasses.Prefix()); ok {
			if o := t.find(priorityClasses, "", name, by); o != nil && o.get("globalDefault").on() {
				values = append(values, clampPriority(o.get("value").number(math.MinInt32, 0)))
			}
		}
	}
	if t.fallback = new(class); len(values) > 0 {
		t.fallback.priority = slices.Min(values)
	}
	return *t.fallback
}
