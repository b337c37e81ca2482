package runner

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/keeper"
	"github.com/muster/muster/internal/keeper/stage"
	"github.com/muster/muster/internal/wire"
)

const (
	defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	// unlimitedOOMScore makes a task without a memory limit go first when the host runs short.
	unlimitedOOMScore = 500
)

// describe turns a program into what the keeper is to run.
func (r *Runner) describe(l launch, user account) (spec keeper.Spec, err error) {
	program, key := l.program, l.attempt.key
	dir := cmp.Or(program.Chdir, "/")
	spec = keeper.Spec{
		Name: l.attempt.name, MemoryLimited: l.room.Limited,
		Output: r.store(l.stamp.Pool).Output(key), OutputLimit: program.OutputLimit,
		Plan: stage.Plan{
			Args: program.Command, Env: r.environment(l, user.home, dir), EnvFile: program.EnvFile,
			Dir: dir, Umask: program.Umask, User: user.identity,
		},
	}
	if !l.room.Limited {
		spec.Plan.OOMScore = unlimitedOOMScore
	}
	if program.Attach != nil {
		spec.Attach = &keeper.Attach{Terminal: terminal(program.Attach.Terminal)}
	}
	if program.Output != "" {
		path, perTask := expandOutput(program, key, r.cfg.Node)
		spec.Plan.Output, spec.Plan.Truncate = path, key.Attempt == 1 && (perTask || program.Tasks == 1)
	}
	if program.Script != "" {
		// The keeper has another working directory.
		spec.ScriptPath, err = filepath.Abs(filepath.Join(os.TempDir(), fmt.Sprintf("muster-%d-%s", key.Job, rand.Text())))
		if err != nil {
			return spec, err
		}
		spec.Script = program.Script
		spec.Plan.Args = slices.Concat(interpreter(program.Script), []string{spec.ScriptPath}, program.Command)
	}
	return spec, nil
}

func terminal(size *wire.Terminal) *keeper.Terminal {
	if size == nil {
		return nil
	}
	return &keeper.Terminal{Rows: size.Rows, Cols: size.Cols}
}

func (r *Runner) environment(l launch, home, dir string) []string {
	name, key := l.program.User.Name, l.attempt.key
	values := map[string]string{"PATH": defaultPath, "HOME": home, "USER": name, "LOGNAME": name}
	for _, variable := range l.program.Env {
		if name, value, ok := strings.Cut(variable, "="); ok {
			values[name] = value
		}
	}
	maps.Copy(values, map[string]string{
		"PWD":               dir,
		"MUSTER_JOB_ID":     strconv.FormatUint(key.Job, 10),
		"MUSTER_TASK_INDEX": strconv.Itoa(key.Index),
		"MUSTER_TASK_COUNT": strconv.Itoa(l.program.Tasks),
		"MUSTER_ATTEMPT":    strconv.Itoa(key.Attempt),
		"MUSTER_NODE":       r.cfg.Node,
		"MUSTER_CPUS":       strconv.FormatFloat(float64(l.room.MilliCPUs)/1000, 'f', -1, 64),
		"MUSTER_SOCKET":     r.cfg.Socket,
	})
	env := make([]string, 0, len(values))
	for _, name := range slices.Sorted(maps.Keys(values)) {
		env = append(env, name+"="+values[name])
	}
	return env
}

// interpreter reads the #! line as Linux does: a program, and the rest as one
// argument. Running that directly works where the temporary folder is noexec.
func interpreter(script string) []string {
	line, _, _ := strings.Cut(script, "\n")
	line, found := strings.CutPrefix(line, "#!")
	if line = strings.TrimSpace(line); !found || line == "" {
		return []string{"/bin/sh"}
	}
	if i := strings.IndexAny(line, " \t"); i >= 0 {
		return []string{line[:i], strings.TrimSpace(line[i:])}
	}
	return []string{line}
}

// expandOutput fills in an output pattern, and reports whether each task gets a file of its own.
func expandOutput(program *wire.Program, key wire.Key, node string) (path string, perTask bool) {
	pattern := program.Output
	path = api.OutputNames{
		Job: strconv.FormatUint(key.Job, 10), Index: strconv.Itoa(key.Index), Attempt: strconv.Itoa(key.Attempt),
		Name: program.Name, User: program.User.Name, Node: node,
	}.Expand(pattern)
	return path, strings.Contains(strings.ReplaceAll(pattern, "%%", ""), "%a")
}
