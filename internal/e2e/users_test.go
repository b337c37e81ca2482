package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/api"
)

// Users without an account are named by their number.
const alice, bob = 61001, 61002

func TestEnforceTaskRunsAsSubmitter(t *testing.T) {
	n := startEnforcing(t)
	equal(t, "ids", n.as(alice, 61100, 61101).ok("run", "--", "sh", "-c", "id -u; id -g; grep Groups /proc/self/status | xargs"),
		"61001\n61001\nGroups: 61001 61100 61101")
	equal(t, "umask", n.as(alice).ok("run", "--", "sh", "-c", "umask 027; muster run -- sh -c umask"), "0027")
	contains(t, n.as(alice).ok("run", "--mem", "64M", "--", "grep", "CapEff", "/proc/self/status"), "0000000000000000")
	equal(t, "OOM protection", n.as(alice).ok("run", "--mem", "64M", "--", "cat", "/proc/self/oom_score_adj"), "0")
	equal(t, "an admin's choice of user", n.ok("run", "--user", "nobody", "--", "id", "-u"), "65534")
	n.as(alice).refused("only admins", "submit", "--user", "root", "--", "id")
}

func TestEnforceUserPathsAreOpenedAsTheUser(t *testing.T) {
	n := startEnforcing(t)
	private, link := filepath.Join(n.dir, "private"), filepath.Join(n.dir, "link")
	must(t, os.WriteFile(private, []byte("SECRET=bobs\n"), 0o600))
	must(t, os.Chown(private, bob, bob))
	must(t, os.Symlink(private, link))
	closed := filepath.Join(n.dir, "closed")
	must(t, os.Mkdir(closed, 0o700))

	for _, flags := range [][]string{
		{"--output", private}, {"--output", link}, {"--output", closed + "/new/out"}, {"--env-file", private}, {"--chdir", closed},
	} {
		id := n.as(alice).submit("echo overwritten $SECRET", flags...)
		r := n.as(alice).try("wait", id)
		equal(t, "exit status", r.code, api.ExitNeverRan)
		contains(t, r.stderr, "ermission denied")
	}
	equal(t, "the other's file", readFile(private), "SECRET=bobs\n")

	n.as(alice).ok("wait", n.as(alice).submit("echo mine", "--output", "logs/%j.out"))
	files, _ := filepath.Glob(filepath.Join(n.dir, "logs", "*.out"))
	info, err := os.Stat(files[0])
	must(t, err)
	equal(t, "the owner of the output", info.Sys().(*syscall.Stat_t).Uid, alice)
}

func TestUsersAreKeptApart(t *testing.T) {
	needRoot(t)
	t.Parallel()
	leader := startNode(t, "a", rehearsal...)
	member := startNode(t, "b", append([]string{"--join", leader.ok("token")}, rehearsal...)...)
	script := filepath.Join(leader.dir, "job.sh")
	must(t, os.WriteFile(script, []byte("# hidden-script\necho hidden-output; exec sleep 1000\n"), 0o644))
	id := leader.as(alice).ok("submit", "--env", "KEY=hidden-env", script)
	leader.started(id)

	for _, n := range []*node{leader, member} {
		other := n.as(bob)
		for _, args := range [][]string{
			{"cancel", id}, {"cancel", "1-100"}, {"cancel", "--user", "61001"}, {"pause", id}, {"hold", id}, {"retry", id}, {"signal", "KILL", id},
			{"update", id, "--priority", "1"}, {"delete", "job", id}, {"logs", id}, {"logs", "-f", id}, {"exec", id, "--", "env"},
		} {
			other.refused("permission denied", args...)
		}
		for _, args := range [][]string{
			{"token"}, {"join", "x"}, {"node", "drain", "a"}, {"node", "label", "a", "k=v"}, {"node", "remove", "a"},
			{"submit", "--priority", "101", "--", "true"},
		} {
			other.refused("only admins", args...)
		}
		seen := other.ok("get", "job", id, "-o", "json") + other.ok("get", "jobs", "-o", "yaml") + other.ok("get", "tasks", id, "-o", "json") + other.ok("why", id)
		if strings.Contains(seen, "hidden") {
			t.Errorf("another user is shown a secret:\n%s", seen)
		}
		own := get[api.Job](n.as(alice), "job", id)
		equal(t, "the owner's view of the environment", own.Env["KEY"], "hidden-env")
		contains(t, own.Script, "hidden-script")
		eventually(t, "the owner reads the output", func() bool { return n.as(alice).ok("logs", id) == "hidden-output" })
	}
	// Nor do the agents' files give anything away.
	found := leader.as(bob).try("run", "--", "grep", "-rls", "hidden-", leader.dataDir(), member.dataDir())
	equal(t, "readable files that hold a secret", found.stdout, "")
	equal(t, "state", leader.status(id).State, api.Running)
	member.as(alice).ok("cancel", id)
}

func TestAgentWithoutRoot(t *testing.T) {
	needRoot(t)
	t.Parallel()
	n := newNode(t, "own")
	n.client = n.as(alice)
	n.start()
	contains(t, n.log(), "cannot enforce")
	contains(t, n.ok("get", "nodes"), "memory")
	equal(t, "user", n.ok("run", "--", "id", "-u"), "61001")
	n.as(bob).refused("not root", "submit", "--", "true")

	strict := newNode(t, "strict", "--enforce", "required")
	strict.as(alice).refused("enforce", strict.agentArgs()...)

	roots := startNode(t, "root", rehearsal...)
	n.refused("worker", "join", roots.ok("token"))
	n.ok("join", roots.ok("token", "--worker"))
	equal(t, "node", roots.as(alice).ok("run", "--require", "node=own", "--", "sh", "-c", "echo $MUSTER_NODE"), "own")
}

// A notify job has top priority, which its owner must not be able to use for other work.
func TestNotifyRunsAsTheOwner(t *testing.T) {
	needRoot(t)
	t.Parallel()
	n := startNode(t, "n", rehearsal...).as(alice)
	n.submit("exit 3", "--notify", `echo $(id -u) $MUSTER_NOTIFY_JOB_ID $MUSTER_NOTIFY_EXIT_CODE > told; exec sleep 1000`)
	equal(t, "what it was told", awaitLine(t, filepath.Join(n.dir, "told")), "61001 1 3")
	n.refused("only admins", "update", "2", "--time", "none")
}

func TestAdminGroup(t *testing.T) {
	needRoot(t)
	t.Parallel()
	n := newNode(t, "n", rehearsal...)
	must(t, os.WriteFile(filepath.Join(n.dir, "group"), []byte("muster-admin:x:61999:\n"), 0o644))
	n.launchAfter("mount -o bind group /etc/group", 0, n.agentArgs()...)
	id := n.as(alice).submit("true", "--hold")
	n.as(bob, 61998).refused("permission denied", "cancel", id)
	n.as(bob, 61998, 61999).ok("cancel", id)
	n.as(bob, 61999).ok("token")
}
