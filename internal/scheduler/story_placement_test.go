package scheduler_test

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/controller"
	"github.com/muster/muster/internal/fit"
	"github.com/muster/muster/internal/state"
)

// splitNUMA divides a node's CPUs, memory and GPUs into equal NUMA nodes.
func splitNUMA(h *state.Host, nodes int) {
	for i := range h.CPUs {
		h.CPUs[i].NUMA = i * nodes / len(h.CPUs)
		h.CPUs[i].Cache = h.CPUs[i].NUMA
	}
	for i := range h.GPUs {
		h.GPUs[i].NUMA = i * nodes / len(h.GPUs)
	}
	for id := range nodes {
		h.NUMA = append(h.NUMA, fit.Node{ID: id, Mem: int64(h.Mem) / int64(nodes)})
	}
}

// equip reads words such as numa=2, policy=restricted, oversell=2, faulty=0 and ip=4.
func (s *story) equip(h *state.Host, words []string) {
	counted := api.Counted{}
	for _, word := range words {
		switch key, value, _ := strings.Cut(word, "="); key {
		case "":
		case "numa":
			splitNUMA(h, parse(s, strconv.Atoi, value))
		case "policy":
			h.NUMAPolicy = state.NUMAPolicyOf(api.NUMAPolicy(value))
		case "oversell":
			h.Oversell = parse(s, api.ParseCPUs, value)
		case "faulty":
			h.GPUs[parse(s, strconv.Atoi, value)].Fault = "it has fallen off the bus"
		case state.Scratch:
			counted[key] = int64(parse(s, api.ParseSize, value))
		default:
			counted[key] = int64(parse(s, strconv.Atoi, value))
		}
	}
	h.Counted = state.NewCounts(counted, 0)
}

// doToService reports whether the verb is one for services, balancers or measurements.
func (s *story) doToService(verb string, args []string) (known bool, err error) {
	name, index, _ := strings.Cut(args[0], ".")
	switch verb {
	case "service":
		return true, s.setService(fields(s, args[1:], &api.Service{Job: api.Job{Name: name, Command: []string{"serve"}}}))
	case "scale":
		return true, s.apply(&state.ScaleService{Name: name, Replicas: parse(s, strconv.Atoi, args[1])})
	case "delete-service":
		return true, s.apply(&state.DeleteService{Name: name, By: "ann"})
	case "cost":
		r := s.replica(name, index)
		return true, s.apply(&state.RankReplica{Job: r.Job.ID, Index: r.Position, Cost: parse(s, strconv.Atoi, args[1])})
	case "crash":
		r := s.replica(name, index)
		return true, s.end(r.Job, r.Position, api.ReasonExit, 1)
	case "replicas":
		s.showReplicas(s.state.Service(name))
	case "balancer":
		b := fields(s, args[1:], &api.Balancer{Name: name})
		if err := b.Validate(); err != nil {
			return true, err
		}
		return true, s.apply(state.NewBalancer(b))
	case "delete-balancer":
		return true, s.apply(&state.DeleteBalancer{Name: name})
	case "measure":
		s.scheduler.Measure(state.NodeID(name), state.Resources{CPUs: parse(s, api.ParseCPUs, args[1]), Mem: parse(s, api.ParseSize, cmp.Or(args[2], "0"))})
	default:
		return false, nil
	}
	return true, nil
}

func (s *story) replica(service, index string) *controller.Replica {
	replicas := controller.Replicas(s.state, s.state.Service(service), s.now)
	i := slices.IndexFunc(replicas, func(r *controller.Replica) bool { return strconv.Itoa(r.Position) == index })
	if i < 0 {
		s.t.Fatal(s.out.String(), "there is no such replica")
	}
	return replicas[i]
}

func (s *story) showReplicas(v *state.Service) {
	status, waiting := controller.Describe(s.state, v, s.now)
	if waiting != 0 {
		why := s.why(s.state.Job(waiting))
		status.Reason, status.Message = why.Reason, why.Message
	}
	s.say("%s", strings.TrimSuffix(fmt.Sprintf("%s, %d of %d ready (%s): %s", status.State, status.Ready, v.Replicas, status.Reason, status.Message), " (): "))
	for _, r := range controller.Replicas(s.state, v, s.now) {
		text := fmt.Sprintf("%s.%d of revision %d ", v.Name, r.Position, r.Revision)
		switch shown := r.Shown(s.state); {
		case r.State == api.Pending:
			text += "waits"
		case r.Stop != 0:
			text += "stops on " + string(r.Node)
		default:
			text += fmt.Sprintf("on %s, tier %d of %s", r.Node, shown.Tier, cmp.Or(shown.Balancer, "none"))
		}
		s.say("  %s", text)
	}
}

func (s *story) showChoice(j *state.Job) {
	c := s.why(j).Choice
	text := fmt.Sprintf("%.2f: prefer %.0f, numa %.0f, %s %.2f; of %d", c.Total, c.Prefer, c.NUMA, c.Placement, c.Fit, c.Compared)
	if c.RunnerUp != nil {
		text += fmt.Sprintf(", then %s with %g", c.RunnerUp.Node, c.RunnerUp.Total)
	}
	s.say("%s", text)
}
