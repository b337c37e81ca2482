package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/userns"
	"github.com/opencontainers/cgroups"
	_ "github.com/opencontainers/cgroups/devices" // provides cgroups.DevicesSetV2
	devices "github.com/opencontainers/cgroups/devices/config"
	"golang.org/x/sys/unix"
)

// CanHide tries whether a group can have these paths in [Limits.Hidden], and says why not.
// Unlike other limits, that one is never skipped: [Tree.Create] fails if it cannot be set.
func (t *Tree) CanHide(paths []string) error {
	g, err := t.Create("devices-probe", Limits{Hidden: append(slices.Clip(paths), os.DevNull)})
	return errors.Join(err, g.Remove())
}

// hide leaves every other device as the group's ancestors have it.
func (g Group) hide(paths []string) error {
	rules, err := denials(paths)
	switch {
	case err != nil || len(rules) == 0:
	case g.Devices != "":
		err = g.hideV1(rules)
	case g.Unified == "":
		err = errors.New("the devices controller is not mounted writable")
	case userns.RunningInUserNS(): // where the library would pass over the kernel's refusal
		err = errors.New("a user namespace cannot load a device filter")
	default:
		all := &devices.Rule{Type: devices.WildcardDevice, Major: devices.Wildcard, Minor: devices.Wildcard, Permissions: "rwm", Allow: true}
		err = cgroups.DevicesSetV2(g.Unified, &cgroups.Resources{Devices: append([]*devices.Rule{all}, rules...)})
	}
	if errors.Is(err, fs.ErrPermission) {
		err = fmt.Errorf("%w: it takes root", err)
	}
	if err != nil {
		return fmt.Errorf("hide devices: %w", err)
	}
	return nil
}

// denials passes over a node that is not there, as after its device was unplugged.
func denials(paths []string) ([]*devices.Rule, error) {
	var rules []*devices.Rule
	for _, path := range paths {
		var st unix.Stat_t
		if err := unix.Stat(path, &st); errors.Is(err, unix.ENOENT) {
			continue
		} else if err != nil {
			return nil, &fs.PathError{Op: "stat", Path: path, Err: err}
		}
		kind, ok := map[uint32]devices.Type{unix.S_IFCHR: devices.CharDevice, unix.S_IFBLK: devices.BlockDevice}[st.Mode&unix.S_IFMT]
		if !ok {
			return nil, fmt.Errorf("%s is not a device node", path)
		}
		rules = append(rules, &devices.Rule{Type: kind, Major: int64(unix.Major(st.Rdev)), Minor: int64(unix.Minor(st.Rdev)), Permissions: "rwm"})
	}
	return rules, nil
}

// hideV1 only adds denials. The library would first allow everything, which the kernel
// refuses where an ancestor has a list of allowed devices, as in a container.
func (g Group) hideV1(rules []*devices.Rule) error {
	for _, rule := range rules {
		if err := cgroups.WriteFile(g.Devices, "devices.deny", rule.CgroupString()); err != nil {
			return err
		}
	}
	// From such a list the kernel strikes only exact matches, and says nothing of a wildcard that stays.
	list, err := cgroups.ReadFile(g.Devices, "devices.list")
	for line := range strings.Lines(list) {
		if slices.ContainsFunc(rules, func(rule *devices.Rule) bool { return opens(line, rule) }) {
			return fmt.Errorf("the agent's own cgroup allows %q, from which no single device can be taken: allow them one by one", strings.TrimSpace(line))
		}
	}
	return err
}

// opens reports whether a line of devices.list, such as "c 195:* rw", lets the device of rule be opened.
func opens(line string, rule *devices.Rule) bool {
	f := strings.Fields(strings.Replace(line, ":", " ", 1))
	covers := func(field string, n int64) bool { return field == "*" || field == strconv.FormatInt(n, 10) }
	return len(f) == 4 && f[0] == string(rule.Type) && covers(f[1], rule.Major) && covers(f[2], rule.Minor) && strings.ContainsAny(f[3], "rw")
}
