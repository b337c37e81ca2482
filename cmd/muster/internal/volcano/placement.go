package volcano

import (
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
)

// placement is what a pod asks of its node.
type placement struct {
	require     []term
	prefer      []api.Preference
	near, apart []neighbours
	skews       []skew
	// alone is set where a port keeps the pods to one on each node.
	alone bool
}

// neighbours is a term of affinity to other pods.
type neighbours struct {
	at field
	// pods selects them, and namespaces narrows that.
	pods, namespaces []term
	key              string
}

// skew is a topologySpreadConstraint.
type skew struct {
	at            field
	key           string
	most, domains int
}

func (t *translator) placement(spec field, p *pod, namespace string) {
	p.require = t.nodeTerms(equalities(spec.get("nodeSelector")))
	if name := spec.get("nodeName"); !name.empty() {
		p.require = append(p.require, newTerm(name, api.NameLabel, []string{name.word()}, false))
	}
	affinity := spec.get("affinity")
	nodes := affinity.get("nodeAffinity")
	p.require = append(p.require, t.anyOf(nodes.get(required).get("nodeSelectorTerms"))...)
	for _, e := range nodes.get(preferred).few(limit.Rules) {
		weight := e.need("weight").number(1, 1)
		if terms := t.nodeSelectorTerm(e.need("preference")); len(terms) > 0 {
			p.prefer = append(p.prefer, api.Preference{Selector: selector(e, terms), Weight: weight})
		}
	}
	p.near, p.apart = t.neighbours(affinity.get("podAffinity"), namespace), t.neighbours(affinity.get("podAntiAffinity"), namespace)
	for _, e := range spec.get("topologySpreadConstraints").few(limit.Rules) {
		t.spreadConstraint(e, p)
	}
	for _, e := range spec.get("tolerations").items() {
		if key := e.get("key").word(); key == "node.kubernetes.io/not-ready" || key == "node.kubernetes.io/unreachable" {
			e.ignore() // every pod is given these
		} else {
			e.drop("nodes have no taints, so none is needed; burst nodes take virtual-kubelet.io/burst-to-cci")
		}
	}
	spec.get("schedulingGates").forbid("nothing would lift them")
}

func (t *translator) nodeSelectorTerm(f field) []term {
	return t.nodeTerms(append(expressions(f.get("matchExpressions")), expressions(f.get("matchFields"))...))
}

// anyOf reads alternatives. A selector can hold them only where they differ in the values of one label.
func (t *translator) anyOf(f field) (terms []term) {
	for i, e := range f.few(limit.Listed) {
		other := t.nodeSelectorTerm(e)
		if i == 0 || len(other) == 0 {
			terms = other
		} else if len(terms) > 0 && !widen(terms, other) {
			e.warn("not carried over: a selector has no alternatives, so only the nodes of the first are used")
		}
	}
	return terms
}

func widen(terms, other []term) bool {
	differs := -1
	if len(terms) != len(other) {
		return false
	}
	for i, a := range terms {
		switch b := other[i]; {
		case a.String() == b.String():
		case differs >= 0 || a.key != b.key || a.negate || b.negate || len(a.values) == 0 || len(b.values) == 0:
			return false
		default:
			differs = i
		}
	}
	if differs >= 0 {
		terms[differs].values = slices.Concat(terms[differs].values, other[differs].values)
	}
	return true
}

func (t *translator) neighbours(f field, namespace string) (all []neighbours) {
	f.get(preferred).drop("other tasks can rule a node out, but do not change its score")
	for _, e := range f.get(required).few(limit.Rules) {
		n := neighbours{at: e, pods: labelSelector(e.get("labelSelector")), key: t.nodeLabel(e.need("topologyKey").word())}
		switch names, among := e.get("namespaces"), e.get("namespaceSelector"); {
		case among.given():
			n.namespaces = namespaceTerms(among)
			names.drop("namespaceSelector alone says where to look")
		case !names.empty():
			n.namespaces = []term{newTerm(names, namespaceLabel, names.words(), false)}
		case namespace != defaultNamespace: // the pool's own jobs have no namespace, and count as in that one
			n.namespaces = []term{newTerm(e, namespaceLabel, []string{namespace}, false)}
		}
		if len(n.pods) == 0 {
			n.pods = []term{{at: e, key: namespaceLabel}}
		}
		t.needLabel(e.get("topologyKey"), n.key)
		all = append(all, n)
	}
	return all
}

// namespaceTerms reads a selector of namespaces, which have no label but their name.
func namespaceTerms(f field) (terms []term) {
	for _, m := range labelSelector(f) {
		if m.key != "kubernetes.io/metadata.name" {
			m.at.refuse("cannot be carried over: a namespace can be selected only by kubernetes.io/metadata.name")
		} else if m.key = namespaceLabel; m.negate || len(m.values) > 0 {
			terms = append(terms, m)
		}
	}
	return terms
}

func (t *translator) spreadConstraint(e field, p *pod) {
	s := skew{e, t.nodeLabel(e.need("topologyKey").word()), e.need("maxSkew").number(1, 1), e.get("minDomains").number(1, 0)}
	if e.get("whenUnsatisfiable").choice("DoNotSchedule", "ScheduleAnyway") == "ScheduleAnyway" {
		e.drop("spread is a hard rule; the policy's placement: balance spreads all work softly")
		return
	}
	if pods := e.get("labelSelector"); !selector(pods, labelSelector(pods)).Matches(p.labels) {
		e.drop("spread counts only a job's own tasks, and this selects others")
		return
	}
	e.ignoreKeys("matchLabelKeys") // each revision is spread by itself
	e.get("nodeAffinityPolicy").drop("only the nodes that the pod may use are counted", "Honor")
	e.ignoreKeys("nodeTaintsPolicy")
	t.needLabel(e.get("topologyKey"), s.key)
	p.skews = append(p.skews, s)
}
