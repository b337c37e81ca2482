package e2e

import (
	"crypto/ed25519"
	"crypto/tls"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/muster/muster/api"
)

func TestBadTokensJoinNothing(t *testing.T) {
	t.Parallel()
	a, b := startNode(t, "a", rehearsal...), startNode(t, "b", rehearsal...)
	b.ok("run", "--", "true")
	b.refused("expired", "join", a.ok("token", "--ttl", "1ms"))
	b.refused("token", "join", "not-a-token")
	good := a.ok("token")
	for _, at := range []int{len(good) / 4, len(good) / 2, len(good) - 5} {
		other := "A"
		if good[at] == 'A' {
			other = "B"
		}
		b.refused("token", "join", good[:at]+other+good[at+1:])
	}
	fresh := newNode(t, "c", "--join", a.ok("token", "--ttl", "1ms"))
	fresh.refused("expired", fresh.agentArgs()...)
	equal(t, "nodes", len(a.nodes()), 1)
	equal(t, "the refused node's own job", b.status("1").State, api.Succeeded)

	held := b.submit("true", "--hold")
	b.refused("unfinished", "join", good)
	b.ok("cancel", held)
	b.ok("join", good)
	b.ok("join", good)
	equal(t, "nodes", len(b.nodes()), 2)

	twin := startNode(t, "b", rehearsal...)
	twin.refused("name", "join", good)
	b.refused("other nodes", "join", twin.ok("token"))
}

// raftAnswers reports whether Raft at an address answers a node's certificate.
func raftAnswers(t *testing.T, address string, n *node) bool {
	t.Helper()
	var identity struct {
		Key  ed25519.PrivateKey `cbor:"4,keyasint"`
		Cert []byte             `cbor:"5,keyasint"`
	}
	must(t, cbor.Unmarshal([]byte(readFile(filepath.Join(n.dataDir(), "pool", "identity"))), &identity))
	conn, err := tls.Dial("tcp", address, &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{identity.Cert}, PrivateKey: identity.Key}},
		NextProtos:   []string{"muster-raft/1"}, InsecureSkipVerify: true, // the server is the test's own
	})
	if err != nil {
		return false
	}
	defer conn.Close()
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	// A Raft connection opens with an exchange of frames, in which this one says version 1 and epoch 1.
	_, _ = conn.Write([]byte{0, 0, 0, 5, 0xa2, 1, 1, 3, 1}) // a refusal shows in the read
	_, err = conn.Read(make([]byte, 1))
	return err == nil
}

func TestWorker(t *testing.T) {
	t.Parallel()
	a := startNode(t, "a", rehearsal...)
	member := startNode(t, "member", append([]string{"--join", a.ok("token")}, rehearsal...)...)
	worker := startNode(t, "worker", append([]string{"--join", a.ok("token", "--worker")}, rehearsal...)...)
	equal(t, "role", get[api.Node](a.client, "node", "worker").Status.Role, api.RoleWorker)
	equal(t, "node", a.ok("run", "--require", "node=worker", "--", "sh", "-c", "echo $MUSTER_NODE"), "worker")

	address := get[api.Node](a.client, "node", "a").Status.Address
	equal(t, "Raft answers a full member", raftAnswers(t, address, member), true)
	equal(t, "Raft answers a worker", raftAnswers(t, address, worker), false)
	logs, _ := filepath.Glob(filepath.Join(worker.dataDir(), "pool", "*", "raft.db"))
	equal(t, "logs on the worker", len(logs), 0)

	worker.refused("speaks for no admin", "token")
	worker.refused("speaks for no admin", "node", "drain", "a")
	worker.refused("does not let it speak for", "submit", "--", "true")
	worker.refused("does not let it speak for", "logs", "1")
	equal(t, "variables shown through a worker", len(get[api.Job](worker.client, "job", "1").Env), 0)
}

func TestWorkerSpeaksForListedUsers(t *testing.T) {
	needRoot(t)
	t.Parallel()
	a := startNode(t, "a", rehearsal...)
	a.refused("root", "token", "--worker", "--users", "root")
	worker := startNode(t, "worker", append([]string{"--join", a.ok("token", "--worker", "--users", "nobody")}, rehearsal...)...)
	// The groups that a worker claims count for nothing.
	groups := strings.Fields(worker.as(65534, 0).ok("run", "--require", "node=a", "--", "id", "-G"))
	equal(t, "in root's group", slices.Contains(groups, "0"), false)
	worker.as(bob).refused("does not let it speak for", "submit", "--", "true")
}

func TestRemovedNodeIsLockedOut(t *testing.T) {
	t.Parallel()
	a := startNode(t, "a", rehearsal...)
	b := startNode(t, "b", append([]string{"--join", a.ok("token")}, rehearsal...)...)
	id := a.submit("exec sleep 1000", "--require", "node=b")
	pid := a.started(id).PID
	a.refused("still has tasks", "node", "remove", "b")
	b.refused("cannot remove itself", "node", "remove", "b", "--force")
	a.ok("node", "remove", "b", "--force")
	equal(t, "reason", a.status(id).Reason, api.ReasonLost)
	eventually(t, "its agent stops", b.hasExited)
	equal(t, "its task is alive", alive(pid), false)
	equal(t, "Raft answers it", raftAnswers(t, get[api.Node](a.client, "node", "a").Status.Address, b), false)
	b.refused("removed", b.agentArgs()...)
	equal(t, "nodes", len(a.nodes()), 1)
}
