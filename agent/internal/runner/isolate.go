package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/keeper"
	"github.com/muster/muster/internal/keeper/isolate"
	"github.com/muster/muster/internal/mountpath"
	"github.com/muster/muster/internal/wire"
)

// An isolatedFolder takes the place of a task's scratch folder, and is deleted as that is. It stays root's. It holds:
//
//	private/        the writable layer, or /tmp
//	shown/          what the task sees as [isolate.Shown]: the script and the hostfile,
//	shown/scratch/  its scratch folder,
//	shown/agent/    where the socket is mounted,
//	shown/hosts/    and the files of [api.HostsDir]
type isolatedFolder string

func (f isolatedFolder) private() string { return filepath.Join(string(f), "private") }

func (f isolatedFolder) shown(names ...string) string {
	return filepath.Join(string(f), "shown", filepath.Join(names...))
}

func (l launch) isolated() bool { return l.program.Isolate || l.program.Image != "" }

func (r *Runner) canIsolate(l launch, user account) error {
	if l.isolated() && user.identity == nil {
		return fmt.Errorf("cannot isolate the task: the agent of node %s runs as uid %d; run it as root", r.cfg.Node, os.Geteuid())
	}
	return nil
}

// layOutIsolated is layOut for an isolated task.
func (r *Runner) layOutIsolated(ctx context.Context, l launch, user account) (keeper.Spec, error) {
	folder, id := isolatedFolder(l.scratch), user.identity
	view := &isolate.Spec{
		Private: folder.private(), Shown: folder.shown(), Image: l.root, ShmSize: r.hostMem,
		User: isolate.User{Name: l.program.User.Name, Home: user.home, UID: id.UID, GID: id.GID, Groups: id.Groups},
	}
	socket := r.socketMount()
	l.scratch, l.socket = isolate.Shown+"/scratch", isolate.Shown+"/agent/"+filepath.Base(r.cfg.Socket)
	spec, variables := r.describe(l, user, func(name string) (onNode, seen string) { return folder.shown(name), isolate.Shown + "/" + name })
	plan := &spec.Plan
	plan.Env, plan.Isolation, view.Mounts = variables.list(), view, []isolate.Mount{socket}

	var asked []api.Mount
	for _, m := range l.program.Mounts {
		asked = append(asked, api.Mount(m))
	}
	// hidden reports whether a path of the node is out of the task's sight, with no mount of the job's in its place.
	hidden := func(path string) bool {
		_, mounted := mountpath.OnNode(asked, path)
		return !mounted && (l.root != "" || mountpath.InHiddenTmp(path))
	}
	if l.root != "" {
		if err := r.addDevices(ctx, l, plan); err != nil {
			return spec, err
		}
		view.Folders = []string{user.home, valueOf(plan.Env, "HOME"), plan.Dir}
	} else if hidden(plan.Dir) {
		view.Mounts = append(view.Mounts, isolate.Mount{Source: plan.Dir, Target: plan.Dir, Optional: true})
	}
	// As a wrapper, muster gives the program links to its own path.
	if self, err := os.Executable(); err == nil && slices.Index(l.program.Wrapper, api.SelfProgram) == 0 && hidden(self) {
		view.Mounts = append(view.Mounts, isolate.Mount{Source: self, Target: self, ReadOnly: true, Optional: true})
	}
	for _, m := range asked {
		source, own := folder.spell(m.Source)
		view.Mounts = append(view.Mounts, isolate.Mount{Source: source, Target: m.Target, ReadOnly: m.ReadOnly, Own: own})
	}
	view.Folders = slices.DeleteFunc(append(view.Folders, valueOf(plan.Env, "TMPDIR")), func(path string) bool { return !filepath.IsAbs(path) })

	dir, onNode := mountpath.OnNode(append(asked, api.Mount{Source: folder.shown(), Target: isolate.Shown}), plan.Dir)
	dir, _ = folder.spell(dir)
	for _, path := range []*string{&plan.EnvFile, &plan.Output} {
		switch {
		case *path == "" || filepath.IsAbs(*path):
		case !onNode && l.root != "":
			return spec, fmt.Errorf("%s would lie in the image's folder %s, but output and envFile are files of the node: give an absolute path", *path, plan.Dir)
		default:
			*path = dir + "/" + *path
		}
	}
	if err := r.makeScratch(ctx, string(folder), account{}); err != nil {
		return spec, err
	}
	if err := folder.fill(l, user); err != nil {
		return spec, fmt.Errorf("cannot fill the scratch folder: %w", err)
	}
	return spec, nil
}

// socketMount shows the socket's folder, since an agent that restarts makes a new socket. Of a folder such as /tmp or /run it shows no more than the socket.
func (r *Runner) socketMount() isolate.Mount {
	dir, name := filepath.Split(r.cfg.Socket)
	m := isolate.Mount{Source: dir, Target: isolate.Shown + "/agent", ReadOnly: true, Optional: true}
	if dir = filepath.Clean(dir); filepath.Dir(dir) == "/" || dir == "/var/run" || dir == "/var/tmp" {
		m.Source, m.Target = r.cfg.Socket, m.Target+"/"+name
	}
	return m
}

// spell returns the path that the source of a mount stands for, and whether that lies in the task's scratch folder.
func (f isolatedFolder) spell(source string) (path string, inScratch bool) {
	if rest, ok := mountpath.Beneath(api.ScratchDir, source); ok {
		return f.shown("scratch", rest), true
	} else if rest, ok := mountpath.Beneath(api.HostsDir, source); ok {
		return f.shown("hosts", rest), false
	}
	return source, false
}

// fill finds all there already if a keeper died just before the start.
func (f isolatedFolder) fill(l launch, user account) error {
	makeDir := func(path string, mode fs.FileMode) error {
		if err := os.Mkdir(path, mode); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
		return os.Chmod(path, mode) // whatever the agent's umask
	}
	err := cmp.Or(makeDir(string(f), 0o711), makeDir(f.private(), 0o700), makeDir(f.shown(), 0o755), makeDir(f.shown("hosts"), 0o755))
	for _, path := range []string{f.shown("scratch"), f.shown("agent")} {
		err = cmp.Or(err, makeDir(path, 0o700), os.Lchown(path, int(user.identity.UID), int(user.identity.GID)))
	}
	if l.roster == nil {
		return err
	}
	for i, hosts := range l.roster.RoleHosts {
		role := l.program.Roles[i].Name
		lines := strings.TrimPrefix(strings.ReplaceAll(hosts, ",", "\n")+"\n", "\n") // A role may have no member yet.
		for _, name := range slices.Compact([]string{role, strings.ReplaceAll(role, "-", "_")}) {
			if name == role || !slices.ContainsFunc(l.program.Roles, func(r wire.Role) bool { return r.Name == name }) {
				path := f.shown("hosts", name+".host")
				err = cmp.Or(err, os.WriteFile(path, []byte(lines), 0o600), os.Chmod(path, 0o644))
			}
		}
	}
	return err
}

func valueOf(env []string, name string) string {
	for _, entry := range env {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}
