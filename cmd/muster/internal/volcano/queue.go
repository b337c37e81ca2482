package volcano

import (
	"cmp"
	"math"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
)

const (
	rootQueue        = "root"
	hierarchyKey     = "volcano.sh/hierarchy"
	hierarchyWeights = "volcano.sh/hierarchy-weights"
	nodeGroupLabel   = "volcano.sh/nodegroup-name"
)

// queueTree is the queues of the files.
type queueTree struct {
	// declared has Volcano's by name, and paths those whose place is known. "" is the root, and a place that cannot be told.
	declared map[string]*object
	paths    map[string]string
	// native has the paths of those in the pool's own form, owners the names of Volcano's by path, and implied the weights of their parents.
	native  map[string]bool
	owners  map[string]string
	implied map[string]int
}

func newQueueTree() queueTree {
	return queueTree{declared: map[string]*object{}, paths: map[string]string{}, native: map[string]bool{}, implied: map[string]int{}}
}

func (q *queueTree) declare(o *object) {
	if first := q.declared[o.name]; first != nil {
		o.refuse("queue %s is given twice, first at %s: remove one", quote(o.name), first.at)
		return
	}
	q.declared[o.name] = o
}

// queuePath is the pool's name for the queue that a value names.
func (t *translator) queuePath(f field) string {
	name := f.word()
	switch name {
	case "":
		return ""
	case rootQueue:
		f.refuse("only a leaf takes jobs, and root is none")
	}
	place, known := t.findQueue(name, 0)
	if !known && t.pool.absent() {
		f.warn("%s, so it is taken to be at the top of the tree", t.missing("queue", name))
	}
	return place // the pool refuses one that it has not
}

func (t *translator) findQueue(name string, depth int) (place string, known bool) {
	if o := t.queues.declared[name]; o != nil {
		return t.place(o, depth), true
	}
	if t.queues.native[name] || name == api.DefaultQueue {
		return name, true
	}
	place = t.pooledPath(name)
	return cmp.Or(place, name), place != ""
}

// pooledPath is where the queue that Volcano knows by a name is already, or "".
func (t *translator) pooledPath(name string) string {
	for _, place := range []string{t.pool.shelf(queueNames)[queueNames.name("", name)], name} {
		if t.queues.native[place] || t.pool.queues()[place].Name != "" {
			return place
		}
	}
	return ""
}

// place is the path of a declared queue. depth counts the children through which it has been reached.
func (t *translator) place(o *object, depth int) string {
	if place, known := t.queues.paths[o.name]; known || o.name == rootQueue {
		return place
	}
	parent, place := o.get("spec").get("parent"), o.name
	annotated, _ := hierarchy(o)
	switch name := parent.word(); {
	case depth > limit.QueueDepth:
		parent.refuse("the parents form a cycle, or are more than %d deep", limit.QueueDepth)
		place = ""
	case name != "" && name != rootQueue:
		above, known := t.findQueue(name, depth+1)
		if !known && t.pool.absent() {
			parent.warn("%s, so it is taken to be at the top of the tree", t.missing("queue", name))
		} else if !known {
			parent.refuse("%s", t.missing("queue", name))
		}
		if place = above + "/" + o.name; above == "" {
			place = ""
		} else if len(annotated) > 0 {
			if place = path.Join(annotated...); path.Dir(place) != above {
				parent.refuse("is the queue %s, but %s puts it at %s", above, hierarchyKey, place)
			}
		}
	case !o.annotations.lookUp(hierarchyKey).empty():
		place = path.Join(annotated...)
	}
	t.queues.paths[o.name] = place
	return place
}

// hierarchy reads the annotations that give a queue's path and the weight of each part, both without the root.
func hierarchy(o *object) (parts []string, weights []int) {
	pathAt, weightsAt := o.annotations.lookUp(hierarchyKey), o.annotations.lookUp(hierarchyWeights)
	split := func(c rune) bool { return c == '/' }
	parts, texts := strings.Split(pathAt.word(), "/"), strings.FieldsFunc(weightsAt.word(), split)
	switch {
	case pathAt.empty() && weightsAt.empty():
		return nil, nil
	case parts[0] != rootQueue || len(parts) == 1 && o.name != rootQueue:
		pathAt.refuse("the path %s of queue %s must lead down from root, as in root/eng/prod", quote(pathAt.word()), o.name)
		return nil, nil
	case path.Clean(pathAt.word()) != pathAt.word() || len(parts) > limit.QueueDepth+1:
		pathAt.refuse("the path %s of queue %s must have up to %d names below root, with one / before each", quote(pathAt.word()), o.name, limit.QueueDepth)
		return nil, nil
	case len(texts) != len(parts):
		weightsAt.refuse("%s has %d weights, and the path %s of queue %s has %d parts: give one for each", quote(weightsAt.word()), len(texts), quote(pathAt.word()), o.name, len(parts))
		return nil, nil
	}
	for i, text := range texts {
		n, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
		if err != nil || !(n > 0) || i > 0 && (n != math.Trunc(n) || n > limit.Weight) {
			weightsAt.refuse("the weight %s of %s must be a whole number from 1 to %d", quote(text), quote(parts[i]), limit.Weight)
			return nil, nil
		}
		weights = append(weights, int(n))
	}
	return parts[1:], weights[1:]
}

// owner is the name of the declared queue at a path: the first in the alphabet, if there are several.
func (t *translator) owner(place string) string {
	if t.queues.owners == nil {
		t.queues.owners = map[string]string{}
		for _, name := range sortedKeys(t.queues.declared) {
			at := t.place(t.queues.declared[name], 0)
			t.queues.owners[at] = cmp.Or(t.queues.owners[at], name)
		}
	}
	return t.queues.owners[place]
}

// baseQueue is the pool's queue at a path, so that what Volcano has no word for stays as it is, or else a new one.
func (t *translator) baseQueue(place string) *api.Queue {
	q := t.pool.queues()[place]
	q.Kind, q.Name = api.KindQueue, place
	return &q
}

func (t *translator) queue(o *object) (made []api.Object) {
	spec := o.get("spec")
	if o.needName(); o.name == rootQueue {
		o.ignore()
		o.nameAt.warn("the queue root is left out: here the whole pool is the root")
		return nil
	}
	place := t.place(o, 0)
	if place == "" && t.namesOnly {
		o.nameAt.refuse("its place in the tree cannot be told: muster convert says why")
	}
	if place == "" || t.queues.declared[o.name] != o {
		return nil
	} else if other := t.owner(place); other != o.name {
		o.nameAt.refuse("queue %s has the same path, %s", other, place)
	}
	q, weight := t.baseQueue(place), spec.get("weight")
	q.Weight = new(weight.number(1, 1))
	if parts, weights := hierarchy(o); len(parts) > 0 {
		own := weights[len(parts)-1]
		if *q.Weight != 1 && *q.Weight != own {
			weight.warn("is overruled by the %d of %s", own, hierarchyWeights)
		}
		q.Weight, made = &own, t.parents(o, parts, weights)
	}
	q.Reclaimable = spec.get("reclaimable").flag()
	q.Capability, q.Deserved = bounds(spec.get("capability"), true), bounds(spec.get("deserved"), false)
	kept := bounds(spec.get("guarantee").get("resource"), false)
	q.Guarantee = api.Resources{CPUs: *cmp.Or(kept.CPUs, new(api.CPUs)), Mem: *cmp.Or(kept.Mem, new(api.Size)), GPUs: *cmp.Or(kept.GPUs, new(api.GPUs))}
	if state := spec.get("state").choice("Open", "Closed"); state != "" {
		q.Closed = new(state == "Closed")
	} else if state := o.get("status").lookUp("state").word(); state == "Closed" || state == "Closing" { // a cluster keeps it only there
		q.Closed = new(true)
	}
	nodeGroups(spec.get("affinity"), q)
	spec.get("priority").drop("the next task comes from the queue that holds the least of its share", "0")
	spec.get("dequeueStrategy").drop("a job that cannot run never hides those behind it, unless the policy has backfill: none", "traverse")
	spec.get("type").drop("muster has nothing like it", "kube")
	made = append(made, q)
	if old := t.pooledPath(o.name); old != "" && old != place && t.owner(old) == "" {
		o.nameAt.note("is now %s; queues do not move, so %s stays with its jobs and settings until you delete it", place, old)
	}
	name := queueNames.name("", o.name)
	if _, was := t.pool.shelf(queueNames)[name]; was || place != o.name {
		made = append(made, &api.Document{Kind: api.KindDocument, Name: name, Shared: true, Text: place})
	}
	return made
}

// parents makes the queues above an annotated one, unless the files have them already.
func (t *translator) parents(o *object, parts []string, weights []int) (made []api.Object) {
	for i := 1; i < len(parts) && !t.namesOnly; i++ {
		place, weight, at := path.Join(parts[:i]...), weights[i-1], o.annotations.lookUp(hierarchyWeights)
		switch earlier := t.queues.implied[place]; {
		case t.queues.native[place] || t.owner(place) != "":
			at.warn("the weight for %s is not carried over: that queue has a manifest of its own", place)
		case earlier == 0:
			q := t.baseQueue(place)
			q.Weight, t.queues.implied[place] = &weight, weight
			made = append(made, q)
		case earlier != weight:
			at.warn("the weight %d for %s is not carried over: an earlier queue has given it %d", weight, place, earlier)
		}
	}
	return made
}

// nodeGroups replaces what a queue requires of its nodes' group, and keeps its terms on other labels.
func nodeGroups(affinity field, q *api.Queue) {
	var terms []term
	for i, key := range []string{"nodeGroupAffinity", "nodeGroupAntiAffinity"} {
		if groups := affinity.get(key).get(required); !groups.empty() {
			terms = append(terms, newTerm(groups, nodeGroupLabel, groups.words(), i == 1))
		}
		affinity.get(key).get(preferred).drop("a queue can require nodes, but not prefer them")
	}
	others := regexp.MustCompile(`[^,(]+(\([^)]*\))?`).FindAllString(q.Require.String(), -1)
	others = slices.DeleteFunc(others, regexp.MustCompile(`^!?`+regexp.QuoteMeta(nodeGroupLabel)+`($|[ !=])`).MatchString)
	var err error
	q.Require, err = api.ParseSelector(strings.Join(append(others, texts(terms)...), ","))
	affinity.check(err)
}
