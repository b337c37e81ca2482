package state

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/mountpath"
)

// Program is what a job's tasks run.
type Program struct {
	// Command is the program and its arguments or, beside Script or Entrypoint, only the arguments.
	Command []string `cbor:"1,keyasint,omitempty"`
	Script  string   `cbor:"2,keyasint,omitempty"`
	// Env is the digest of an environment, which jobs share; see [State.Env].
	Env string `cbor:"3,keyasint,omitempty"`
	// OwnEnv holds the variables that only this job has, which override those.
	OwnEnv  []string `cbor:"4,keyasint,omitempty"`
	EnvFile string   `cbor:"5,keyasint,omitempty"`
	// Chdir is empty only to leave it to an image.
	Chdir   string   `cbor:"6,keyasint"`
	Umask   uint32   `cbor:"7,keyasint,omitempty"`
	Output  string   `cbor:"8,keyasint,omitempty"`
	Wrapper []string `cbor:"9,keyasint,omitempty"`
	// EnvCopy has entries NAME=OTHER.
	EnvCopy []string     `cbor:"10,keyasint,omitempty"`
	Isolate bool         `cbor:"11,keyasint,omitempty"`
	Image   api.ImageRef `cbor:"12,keyasint,omitempty"`
	Mounts  []Mount      `cbor:"13,keyasint,omitempty"`
	// Entrypoint runs the program that the image names.
	Entrypoint bool `cbor:"14,keyasint,omitempty"`
}

// Mount is an [api.Mount].
type Mount struct {
	Source   string `cbor:"1,keyasint"`
	Target   string `cbor:"2,keyasint"`
	ReadOnly bool   `cbor:"3,keyasint,omitempty"`
}

func newMount(m api.Mount) Mount { return Mount(m) }

func (m Mount) manifest() api.Mount { return api.Mount(m) }

func newProgram(j *api.Job, env []string) Program {
	umask, _ := strconv.ParseUint(cmp.Or(j.Umask, "022"), 8, 9) // Validate has read it
	p := Program{
		Command: slices.Concat(j.Command, j.Args), Script: j.Script, Wrapper: j.Wrapper,
		Env: digest(env), EnvCopy: entries(j.EnvCopy), EnvFile: j.EnvFile, Chdir: j.Chdir, Umask: uint32(umask), Output: j.Output,
		Isolate: j.Isolate, Image: j.Image, Mounts: mapped(j.Mounts, newMount),
	}
	if j.Image != "" || slices.ContainsFunc(j.Roles, func(r api.Role) bool { return r.Image != "" }) {
		p.Entrypoint = len(j.Command) == 0 && j.Script == ""
	} else {
		p.Chdir = cmp.Or(p.Chdir, "/")
	}
	return p
}

// describe leaves out the script and the environment.
func (p Program) describe(m *api.Job) {
	m.Command, m.Wrapper, m.EnvFile, m.Chdir, m.Umask, m.Output = p.Command, p.Wrapper, p.EnvFile, p.Chdir, fmt.Sprintf("%04o", p.Umask), p.Output
	m.Isolate, m.Image, m.Mounts = p.Isolate, p.Image, mapped(p.Mounts, Mount.manifest)
	if p.Script != "" || p.Entrypoint {
		m.Command, m.Args = nil, p.Command
	}
	if len(p.EnvCopy) > 0 {
		m.EnvCopy = variables(p.EnvCopy)
	}
}

// Isolated reports whether any of its tasks is.
func (s *Spec) Isolated() bool {
	return s.Program.Isolate || s.Program.Image != "" || s.Gang != nil && slices.ContainsFunc(s.Gang.Roles, func(r Role) bool { return r.Image != "" })
}

// folderOnNode is the chdir for a task that is not isolated. It is / in place of a folder that only an image has.
func (s *Spec) folderOnNode() string {
	p := s.Program
	dir, mounted := mountpath.OnNode(mapped(p.Mounts, Mount.manifest), p.Chdir)
	rolesHaveImages := s.Gang != nil && len(s.Gang.Roles) > 0 && !slices.ContainsFunc(s.Gang.Roles, func(r Role) bool { return r.Image == "" })
	switch {
	case strings.HasPrefix(dir, "@"):
		return api.ScratchDir
	case !mounted && (p.Image != "" || rolesHaveImages):
		return "/"
	}
	return cmp.Or(dir, "/")
}

// entries writes variables as NAME=VALUE, by name.
func entries(variables map[string]string) []string {
	list := slices.AppendSeq(make([]string, 0, len(variables)), maps.Keys(variables))
	slices.Sort(list)
	for i, name := range list {
		list[i] = name + "=" + variables[name]
	}
	return list
}

// variables is the inverse of [entries]. A later entry overrides an earlier one.
func variables(entries []string) map[string]string {
	byName := make(map[string]string, len(entries))
	for _, entry := range entries {
		name, value, _ := strings.Cut(entry, "=")
		byName[name] = value
	}
	return byName
}

func digest(env []string) string {
	if len(env) == 0 {
		return ""
	}
	return fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(env, "\x00"))))
}

// defaultName is the name of the program or the image, if that can be a job's.
func defaultName(j *api.Job) string {
	var name string
	switch {
	case j.Script != "":
		return "script"
	case len(j.Command) > 0:
		name = path.Base(j.Command[0])
	case len(j.Roles) > 0:
		return j.Roles[0].Name
	default:
		name, _, _ = strings.Cut(path.Base(string(j.Image)), "@")
	}
	if (&api.Job{Name: name, Command: []string{name}}).Validate() != nil {
		return "job"
	}
	return name
}
