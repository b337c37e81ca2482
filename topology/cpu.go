package topology

import (
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"strconv"

	ghwcpu "github.com/jaypipes/ghw/pkg/cpu"
	"github.com/jaypipes/ghw/pkg/option"
	"k8s.io/utils/cpuset"
)

// A seat is where the firmware says that a CPU is; -1 if it does not say.
type seat struct{ socket, core int }

func (m *Machine) readCPUs(root string) error {
	ids, err := online(filepath.Join(root, cpuDir), "cpu")
	if err != nil {
		return err
	}
	if len(ids) == 0 {
		return fmt.Errorf("%s lists no online CPU: copy its cpuN folders too", cpuDir)
	}
	info, err := ghwcpu.New(quiet{context.Background()}, option.WithChroot(root))
	if err != nil {
		return fmt.Errorf("read the CPUs: %w", err)
	}
	seats := map[int]seat{}
	for _, p := range info.Processors {
		if m.Model == "" {
			m.Model = squeeze(p.Model)
		}
		for _, c := range p.Cores {
			for _, id := range c.LogicalProcessors {
				seats[id] = seat{p.ID, c.ID}
			}
		}
	}
	if m.Model == "" {
		m.Model = otherModel(text(root, "proc/cpuinfo"))
	}

	type core struct {
		seat
		siblings string
	}
	sockets, cores := numbering[int]{}, numbering[core]{}
	for _, id := range ids {
		dir := filepath.Join(cpuPath(root, id), "topology")
		s, ok := seats[id]
		if !ok {
			// ghw drops a socket that /proc/cpuinfo omits, as it may in a container.
			s = seat{number(dir, "physical_package_id"), number(dir, "core_id")}
		}
		// ghw takes a core id to be unique in its socket, but it may repeat in
		// each die or cluster. The sibling list tells those cores apart.
		siblings, err := readSet(dir, "thread_siblings_list", "thread_siblings")
		if err != nil {
			return err
		}
		if siblings.IsEmpty() && s.core < 0 {
			siblings = cpuset.New(id)
		}
		m.CPUs = append(m.CPUs, CPU{ID: id, Socket: sockets.of(s.socket), Core: cores.of(core{s, siblings.String()})})
	}
	m.Sockets, m.Cores, m.Threads = len(sockets), len(cores), len(ids)
	return nil
}

// otherModel names the CPUs that ghw does not: POWER, and Arm servers, whose
// kernel gives only numbers.
func otherModel(cpuinfo string) string {
	if maker, part := field(cpuinfo, "CPU implementer"), field(cpuinfo, "CPU part"); maker != "" {
		return fmt.Sprintf("Arm implementer %s part %s", maker, part)
	}
	return field(cpuinfo, "cpu")
}

func cpuPath(root string, id int) string {
	return filepath.Join(root, cpuDir, "cpu"+strconv.Itoa(id))
}

func (m *Machine) onlineCPUs() cpuset.CPUSet {
	ids := make([]int, len(m.CPUs))
	for i, c := range m.CPUs {
		ids[i] = c.ID
	}
	return cpuset.New(ids...)
}

// quiet keeps ghw's warnings off standard error. The option for that is exported
// only by ghw's root package, which would link in and initialize all of ghw.
type quiet struct{ context.Context }

func (q quiet) Value(key any) any {
	if fmt.Sprint(key) == "ghw.logger" {
		return slog.New(slog.DiscardHandler)
	}
	return q.Context.Value(key)
}
