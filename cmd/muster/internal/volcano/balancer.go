package volcano

import (
	"math"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
)

// builtInTemplate is the one that a cluster begins with, and its manifests therefore name without giving it.
const builtInTemplate = "default-balancerpolicytemplate"

func (t *translator) balancer(o *object) []api.Object {
	m, spec := o.needName(), o.need("spec")
	b := &api.Balancer{Kind: api.KindBalancer, Name: m.name}
	if weight := spec.get("weight"); weight.given() {
		b.Weight = new(weight.number(0, 0))
	}
	name := spec.need("balancerPolicyTemplateName")
	if template := t.find(balancerTemplates, "", name.word(), name); template != nil {
		b.Tiers = t.tiers(template.need("spec"))
		o.refused = o.refused || template.refused
	} else if name.word() == builtInTemplate {
		tier := func(key, value string, priority int) api.Tier {
			return api.Tier{Selector: selector(name, []term{{key: key, values: []string{value}}}), Priority: priority}
		}
		b.Tiers = []api.Tier{tier("billing", "prepaid", 100), tier("billing", "on-demand", 10), tier(api.RoleLabel, api.BurstRole, 1)}
	} else if !name.empty() {
		name.refuse("%s", t.missing("BalancerPolicyTemplate", name.word()))
	}
	all := spec.get("targets")
	for _, e := range all.items() {
		b.Targets = append(b.Targets, targets(e)...)
	}
	if len(b.Targets) == 0 && !all.empty() {
		all.refuse("names no Deployment, and a balancer without targets would rule every service")
	}
	if m.name == "" {
		return nil
	}
	return []api.Object{b}
}

func targets(f field) (found []api.BalancerTarget) {
	namespaces, objects := f.get("namespaceSelector"), f.get("objectSelectors")
	within := selector(namespaces, namespaceTerms(namespaces))
	if objects.empty() {
		return []api.BalancerTarget{{Selector: within}}
	}
	for _, e := range objects.items() {
		e.ignoreKeys("apiVersion")
		if kind := e.get("kind").word(); kind != "" && !strings.EqualFold(kind, "Deployment") {
			e.drop("balancers rule only the services that Deployments become")
			continue
		}
		labels := e.get("labelSelector")
		terms := append(namespaceTerms(namespaces), labelSelector(labels)...)
		found = append(found, api.BalancerTarget{Name: serviceName(e.get("name").word()), Selector: selector(e, terms)})
	}
	return found
}

// tiers reads the spec of a BalancerPolicyTemplate.
func (t *translator) tiers(spec field) (tiers []api.Tier) {
	policy := spec.need("policy")
	policy.need("policyName").choice("Priority")
	for _, e := range policy.need("priorities").need("priorityGroups").items() {
		terms := t.nodeTerms(expressions(e.get("requirements")))
		if len(terms) == 0 {
			terms = []term{anyNode(e)}
		}
		at := e.need("priority")
		priority := at.number(math.MinInt32, 0)
		if priority != clampPriority(priority) {
			at.refuse("is %d; it must be from %d to %d", priority, -limit.Priority, limit.Priority)
		}
		tiers = append(tiers, api.Tier{Selector: selector(e, terms), Priority: priority})
	}
	return tiers
}
