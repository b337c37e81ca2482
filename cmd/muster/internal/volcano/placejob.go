package volcano

import (
	"cmp"
	"slices"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
)

// placeJob gives a job the rules of all its pods. A rule of one holds for all, since a job has only one set.
func (t *translator) placeJob(job *api.Job, pods []*pod, tasks int, scales bool) {
	var require []term
	first := pods[0].summary()
	differ := slices.ContainsFunc(pods[1:], func(p *pod) bool { return p.summary() != first })
	for _, p := range pods {
		if differ && p.summary() != "" {
			p.spec.note("its rules of placement hold for all tasks of the job, which has only one set")
		}
		require = append(require, p.require...)
		for _, wish := range p.prefer {
			if !slices.ContainsFunc(job.Prefer, func(o api.Preference) bool { return o.Selector.String() == wish.Selector.String() }) {
				job.Prefer = append(job.Prefer, wish)
			}
		}
		job.Near, job.Apart = addNeighbours(job.Near, p.near, job, pods), addNeighbours(job.Apart, p.apart, job, pods)
	}
	require = distinct(append(require, bursting(job, pods)...))
	if job.Require = selector(pods[0].spec, require); job.Require.IsZero() {
		require = nil // there were too many
	}
	for _, m := range require {
		if i := slices.IndexFunc(require, m.excludes); i >= 0 {
			m.at.refuse("no node can be both %s and %s, and all tasks of a job have one set of rules", m, require[i])
		} else if !m.negate {
			t.needLabel(m.at, m.key)
			job.Burst = job.Burst || m.key == api.RoleLabel && slices.Contains(m.values, api.BurstRole)
		}
	}
	for _, p := range pods {
		for _, s := range p.skews {
			addSpread(job, s.key, t.cap(s, job, tasks, scales))
		}
	}
	if slices.ContainsFunc(pods, func(p *pod) bool { return p.alone }) && (tasks > 1 || scales) {
		addSpread(job, api.NameLabel, api.Cap{N: 1})
	}
}

// summary is equal for those that have the same rules, and empty for none.
func (p placement) summary() string {
	parts := texts(p.require)
	for _, n := range slices.Concat(p.near, p.apart) {
		parts = append(append(parts, n.key), texts(n.pods)...)
	}
	for _, s := range p.skews {
		parts = append(parts, "spread "+s.key)
	}
	for _, wish := range p.prefer {
		parts = append(parts, "prefer "+wish.Selector.String())
	}
	return strings.Join(parts, ",")
}

func addNeighbours(rules []api.Affinity, more []neighbours, job *api.Job, pods []*pod) []api.Affinity {
	for _, n := range more {
		s := selector(n.at, n.pods)
		if !s.Matches(job.Labels) && slices.ContainsFunc(pods, func(p *pod) bool { return s.Matches(p.labels) }) {
			n.pods = []term{{key: jobNameLabel, values: []string{job.Labels[jobNameLabel]}}}
			n.at.note("selects all tasks of the job, whose roles have no labels of their own")
		}
		rule := api.Affinity{Selector: selector(n.at, slices.Concat(n.pods, n.namespaces)), Key: n.key}
		if !slices.ContainsFunc(rules, func(o api.Affinity) bool { return o.Key == rule.Key && o.Selector.String() == rule.Selector.String() }) {
			rules = append(rules, rule)
		}
	}
	return rules
}

const burstLocalFirst = "localPrefer"

func (p *pod) burstMode() string {
	return p.burst.choice("auto", "enforce", burstLocalFirst, "off")
}

// bursting lets a job use burst nodes if all of its pods may, and returns what that requires.
func bursting(job *api.Job, pods []*pod) []term {
	mode, at := pods[0].burstMode(), pods[0].burst
	for _, p := range pods {
		if cmp.Or(p.burstMode(), "off") != cmp.Or(mode, "off") {
			p.spec.refuse("cannot be carried over: all tasks of a job need the same virtual-kubelet.io/burst-to-cci")
		}
	}
	switch job.Burst = mode != "" && mode != "off"; mode {
	case "enforce":
		return []term{burstNodes(at)}
	case burstLocalFirst:
		job.Prefer = append(job.Prefer, api.Preference{Selector: selector(at, []term{burstNodes(at)}), Weight: -limit.Weight})
	}
	return nil
}

// cap is the even share of each value of a label, as the pool is now, plus what the skew allows.
func (t *translator) cap(s skew, job *api.Job, tasks int, scales bool) api.Cap {
	values := map[string]bool{}
	for _, labels := range t.pool.nodes() {
		if value, has := labels[s.key]; has && job.Require.Matches(labels) && (job.Burst || labels[api.RoleLabel] != api.BurstRole) {
			values[value] = true
		}
	}
	domains := cmp.Or(max(len(values), s.domains), 2)
	most := api.Cap{N: (max(tasks, 1)+domains-1)/domains + s.most - 1}
	if scales { // a share follows the number of replicas
		most = api.Cap{N: min((100+domains-1)/domains+100*(s.most-1)/max(tasks, 1), 100), Percent: true}
		if even := (api.Cap{N: 100 / domains, Percent: true}); s.most == 1 && even.N > 0 && even.Of(tasks)*domains >= tasks {
			most = even
		}
	}
	s.at.note("becomes a fixed cap of %s for each %s, reckoned for %d of them", most, s.key, domains)
	return most
}

func addSpread(job *api.Job, key string, most api.Cap) {
	if rule := (api.Spread{Key: key, Max: most}); !slices.Contains(job.Spread, rule) {
		job.Spread = append(job.Spread, rule)
	}
}
