package volcano

import (
	"context"
	"math"
	"strings"
	"unicode"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
)

// serviceName leaves the dot to a replica's index, and a first digit to the ids of jobs.
func serviceName(name string) string {
	if name = strings.ReplaceAll(name, ".", "-"); name == "last" || name != "" && unicode.IsDigit(rune(name[0])) {
		return "app-" + name
	}
	return name
}

func (t *translator) deployment(o *object) []api.Object {
	m, spec := o.needName(), o.need("spec")
	name := serviceName(m.name)
	if m.name == "" || !m.nameAt.check(api.ValidateServiceName(name)) {
		return nil
	} else if name != m.name {
		m.nameAt.warn("becomes %s, since a service's name starts with a letter and has no dot", name)
	}
	old := ask(t.pool, func(p Pool, ctx context.Context) (*api.Service, error) { return p.Service(ctx, name) })
	var pooled *api.Labels
	if old != nil {
		pooled = &old.Labels
	}
	if !t.freeName(m, "service", pooled) {
		return nil
	}
	v := &api.Service{Job: api.Job{Kind: api.KindService, Name: name}, Replicas: new(spec.get("replicas").number(0, 1))}
	if old != nil && !spec.get("replicas").given() { // as kubectl apply leaves a scale alone
		v.Replicas = old.Replicas
	}
	p := t.pod(spec.need("template"), podContext{owners: []meta{m}, name: append(literal(name+"-"), valueOf("MUSTER_TASK_INDEX")...)})
	if p.role.Tasks = *v.Replicas; p.restart != "" && p.restart != "Always" {
		p.spec.get("restartPolicy").refuse("must be Always in a Deployment")
	}
	if pods := spec.get("selector"); !selector(pods, labelSelector(pods)).Matches(p.labels) {
		pods.refuse("does not match the labels of the template")
	}
	t.fill(&v.Job, []*pod{p}, p.class, true)
	v.BurstLast, v.DeletionCost = p.burstMode() == burstLocalFirst, max(p.deletionCost.number(math.MinInt32, 0), -limit.DeletionCost)
	if ready := seconds(spec.get("minReadySeconds"), 0); ready > 0 {
		v.MinReady = &ready
	}
	v.Fence = strategy(spec.get("strategy"))
	if paused := spec.get("paused"); paused.on() {
		paused.refuse("cannot be carried over: applying a service always updates it")
	}
	spec.get("revisionHistoryLimit").drop("applying an earlier manifest goes back", "10")
	spec.get("progressDeadlineSeconds").drop("an update halts when a new replica fails", "600")
	return []api.Object{v}
}

// strategy reports whether there may never be more replicas than are wanted.
func strategy(f field) bool {
	const fenced = "becomes fence: true, so an old replica is stopped before each new one starts, and one that is cut off from the pool is killed"
	kind, surge := f.get("type"), f.get("rollingUpdate").get("maxSurge")
	f.get("rollingUpdate").get("maxUnavailable").drop("an old replica is stopped when a new one is ready, or needs its room", "25%")
	switch {
	case kind.choice("RollingUpdate", "Recreate") == "Recreate":
		kind.warn(fenced)
	case strings.TrimSuffix(surge.word(), "%") == "0":
		surge.warn(fenced)
	default:
		surge.drop("up to a quarter more replicas run during an update", "25%")
		return false
	}
	return true
}
