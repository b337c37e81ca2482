package api

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/muster/muster/internal/limit"
)

// HostsDir stands, as the source of a [Mount], for a folder with a file ROLE.host for each role of the gang, which lists its members' hosts.
const HostsDir = "@hosts"

// Mount shows an isolated task a path of its node. It is written SOURCE:TARGET, or SOURCE:TARGET:ro.
type Mount struct {
	// Source is an absolute path, [ScratchDir], a folder beneath that, or [HostsDir].
	Source   string
	Target   string
	ReadOnly bool
}

// ParseMount reads a [Mount].
func ParseMount(s string) (Mount, error) {
	parts := strings.Split(strings.TrimSpace(s), ":")
	if len(parts) == 2 {
		parts = append(parts, "rw")
	}
	if len(parts) != 3 || !strings.EqualFold(parts[2], "ro") && !strings.EqualFold(parts[2], "rw") {
		return Mount{}, fmt.Errorf("mount %s must be SOURCE:TARGET or SOURCE:TARGET:ro", quote(s))
	}
	return Mount{parts[0], parts[1], strings.EqualFold(parts[2], "ro")}, nil
}

func (m Mount) String() string {
	if m.ReadOnly {
		return m.Source + ":" + m.Target + ":ro"
	}
	return m.Source + ":" + m.Target
}

// MarshalText writes what [Mount.String] does.
func (m Mount) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalText reads what [ParseMount] does.
func (m *Mount) UnmarshalText(text []byte) (err error) {
	*m, err = ParseMount(string(text))
	return err
}

func (m Mount) validate() error {
	inScratch := strings.HasPrefix(path.Clean(m.Source)+"/", ScratchDir+"/")
	switch {
	case strings.Contains(m.Source+m.Target, ":"):
		return fmt.Errorf("mount %s: a path with a colon cannot be mounted", quote(m.String()))
	case !path.IsAbs(m.Source) && !inScratch && m.Source != HostsDir:
		return fmt.Errorf("mount %s: the source must be an absolute path, %s or %s", quote(m.String()), ScratchDir, HostsDir)
	case !path.IsAbs(m.Target) || path.Clean(m.Target) == "/":
		return fmt.Errorf("mount %s: the target must be an absolute path other than /", quote(m.String()))
	}
	return cmp.Or(checkText("a mount's source", m.Source, maxPath), checkText("a mount's target", m.Target, maxPath))
}

func (j *Job) validateIsolation() error {
	if len(j.Mounts) > 0 && !j.Isolate && j.Image == "" && (len(j.Roles) == 0 || slices.ContainsFunc(j.Roles, func(r Role) bool { return r.Image == "" })) {
		return errors.New("mounts need isolate or an image")
	}
	err := cmp.Or(j.Image.validate(), checkMounts(j.Mounts))
	for _, r := range j.Roles {
		if len(r.Mounts) > 0 && !j.Isolate && cmp.Or(r.Image, j.Image) == "" {
			return fmt.Errorf("role %s: mounts need isolate or an image", quote(r.Name))
		}
		err = cmp.Or(err, within("role "+quote(r.Name), cmp.Or(r.Image.validate(), checkMounts(r.Mounts))))
	}
	return err
}

func checkMounts(mounts []Mount) (err error) {
	if len(mounts) > limit.Mounts {
		return fmt.Errorf("there are %d mounts; the limit is %d", len(mounts), limit.Mounts)
	}
	for _, m := range mounts {
		err = cmp.Or(err, m.validate())
	}
	return err
}
