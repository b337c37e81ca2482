package runner

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/muster/muster/cgroup"
)

// Enforce says how hard a node holds tasks to what they booked.
type Enforce string

// The levels of enforcement.
const (
	EnforceAuto     Enforce = "auto"     // whatever the host allows
	EnforceRequired Enforce = "required" // everything, or the runner does not open
	EnforceNone     Enforce = "none"     // no cgroups and no affinity
)

func (e Enforce) check() error {
	if !slices.Contains([]Enforce{"", EnforceAuto, EnforceRequired, EnforceNone}, e) {
		return fmt.Errorf("enforce %q is not known: use auto, required or none", e)
	}
	return nil
}

// hidingDevices is the feature that [cgroup.Tree.CanHide] tests.
const hidingDevices cgroup.Feature = "devices"

var allFeatures = []cgroup.Feature{cgroup.CPUSet, cgroup.CPUQuota, cgroup.Memory, cgroup.Pids, cgroup.Freeze, cgroup.Kill}

// enforcement is what this node can enforce.
type enforcement struct {
	tree    *cgroup.Tree // nil without cgroups
	missing []cgroup.Feature
	why     string
	// hidesGPUs is set if tasks can be kept from GPUs, and there are device nodes to keep them from.
	hidesGPUs bool
}

func (e enforcement) names() []string {
	var names []string
	for _, feature := range e.missing {
		names = append(names, string(feature))
	}
	return names
}

// Unenforced names the [cgroup.Feature] values that this node does not enforce, and says why.
func (r *Runner) Unenforced() (features []string, why string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.enforcement.names(), r.enforcement.why
}

// usesAffinity says whether tasks are pinned by their threads' affinity, for want of cpusets.
func (r *Runner) usesAffinity(e enforcement) bool {
	return r.cfg.Enforce != EnforceNone && slices.Contains(e.missing, cgroup.CPUSet)
}

// openCgroups returns the tree even beside an error, so that it can be removed.
func (r *Runner) openCgroups(keeperPID int) (e enforcement, err error) {
	everything := allFeatures
	if len(r.cfg.GPUDevices) > 0 {
		everything = append(slices.Clip(everything), hidingDevices)
	}
	if r.cfg.Enforce == EnforceNone {
		return enforcement{missing: everything, why: `enforce is "none"`}, nil
	}
	name, err := r.treeName()
	if err != nil {
		return e, err
	}
	if e.tree, err = cgroup.Open(name, keeperPID); err != nil {
		e.missing, e.why = everything, err.Error()
	} else if e.missing = e.tree.Missing(); len(e.missing) > 0 {
		e.why = "the kernel lacks these cgroup controllers, or they are not mounted or not delegated to the agent"
	}
	if e.tree != nil && len(r.cfg.GPUDevices) > 0 {
		devices := slices.Concat(r.cfg.GPUDevices...)
		err := e.tree.CanHide(devices)
		if e.hidesGPUs = err == nil && len(devices) > 0; err != nil {
			e.missing, e.why = append(e.missing, hidingDevices), strings.TrimPrefix(e.why+"; "+err.Error(), "; ")
		}
	}
	if len(e.missing) > 0 && r.cfg.Enforce == EnforceRequired {
		return e, fmt.Errorf(`enforce is "required", but this host cannot enforce %s: %s; or set enforce to "auto"`,
			strings.Join(e.names(), ", "), e.why)
	}
	return e, nil
}

// treeName differs between the agents of a host: those in containers may have
// the same path, and those with a copied data directory the same random id.
func (r *Runner) treeName() (string, error) {
	path := filepath.Join(string(r.folder), "cgroup-id")
	id, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		id = []byte(rand.Text())
		err = renameio.WriteFile(path, id, 0o600, renameio.WithTempDir(string(r.folder)))
	}
	if err != nil {
		return "", fmt.Errorf("keep the id of the node's cgroups in %s: %w", path, err)
	}
	return "muster-" + digest(r.cfg.Dir+string(id)), nil
}
