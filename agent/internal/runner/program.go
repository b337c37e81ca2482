package runner

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/keeper"
	"github.com/muster/muster/internal/keeper/stage"
	"github.com/muster/muster/internal/taskname"
	"github.com/muster/muster/internal/wire"
)

// layOut makes a task's scratch folder, and describes it.
func (r *Runner) layOut(ctx context.Context, l launch, user account) (keeper.Spec, error) {
	temp, err := filepath.Abs(os.TempDir()) // The keeper has another working directory.
	if err != nil {
		return keeper.Spec{}, err
	}
	place := func(string) (onNode, seen string) {
		path := filepath.Join(temp, fmt.Sprintf("muster-%d-%s", l.attempt.key.Job, rand.Text()))
		return path, path
	}
	spec, variables := r.describe(l, user, place)
	spec.Plan.Env, spec.Lane = variables.list(), r.layOutLane(l, user, spec, place)
	return spec, r.makeScratch(ctx, l.scratch, user)
}

// A placer says where the script or the hostfile goes.
type placer func(name string) (onNode, seen string)

// describe turns a program into what the keeper is to run, and the variables for that.
func (r *Runner) describe(l launch, user account, place placer) (keeper.Spec, variables) {
	program, key := l.program, l.attempt.key
	spec := keeper.Spec{
		Name: l.attempt.name, MemoryLimited: l.room.Limit > 0,
		Output: r.store(l.stamp.Pool).Output(key), OutputLimit: program.OutputLimit,
		Plan: stage.Plan{
			EnvFile: program.EnvFile, Dir: cmp.Or(program.Chdir, "/"), Umask: program.Umask, User: user.identity,
			OOMScore: l.oomScore, Idle: isScavenger(l.room),
		},
	}
	if program.Chdir == api.ScratchDir {
		spec.Plan.Dir = l.scratch
	}
	addFile := func(name, content string) string {
		onNode, seen := place(name)
		spec.Files = append(spec.Files, keeper.File{Path: onNode, Content: content})
		return seen
	}
	var hostfile string
	if l.roster != nil {
		hostfile = addFile("hostfile", l.roster.Hostfile)
	}
	variables := r.variables(l, user.home, spec.Plan.Dir, hostfile)
	switch {
	case program.FirstOnly && key.Index > 0:
		spec.Plan.Hold = true
		return spec, variables
	case program.Script != "":
		spec.Plan.Args = slices.Concat(interpreter(program.Script), []string{addFile("script", program.Script)}, program.Command)
	default:
		spec.Plan.Args = program.Command
	}
	spec.Plan.Args = ownBinary(slices.Concat(program.Wrapper, spec.Plan.Args))
	if program.Attach != nil && key.Index == 0 {
		spec.Attach = attachOf(*program.Attach)
	}
	if program.Output != "" {
		path, perTask := expandOutput(program, key, r.cfg.Node)
		spec.Plan.Output, spec.Plan.Truncate = path, key.Attempt == 1 && (perTask || program.Tasks == 1 || program.FirstOnly)
	}
	return spec, variables
}

// ownBinary spells [api.SelfProgram] out. The start stage is that binary, even once an upgrade has replaced the file.
func ownBinary(command []string) []string {
	if len(command) == 0 || command[0] != api.SelfProgram {
		return command
	}
	return slices.Concat([]string{"/proc/self/exe"}, command[1:])
}

func attachOf(a wire.Attach) *keeper.Attach {
	return &keeper.Attach{Terminal: terminal(a.Terminal), EOF: a.EOF}
}

func terminal(size *wire.Terminal) *keeper.Terminal {
	if size == nil {
		return nil
	}
	return &keeper.Terminal{Rows: size.Rows, Cols: size.Cols}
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
	path = taskname.Output{
		Job: strconv.FormatUint(key.Job, 10), Index: strconv.Itoa(key.Index), Attempt: strconv.Itoa(key.Attempt),
		Name: program.Name, User: program.User.Name, Node: node,
	}.Expand(pattern)
	return path, strings.Contains(strings.ReplaceAll(pattern, "%%", ""), "%a")
}
