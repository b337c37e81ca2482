package consensus

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// patience only bounds a failing test: every wait ends as soon as its condition holds.
const patience = 30 * time.Second

// journal is a state machine that lists what it was given.
type journal struct {
	mu       sync.Mutex
	lines    []string
	restores int
}

// poison is a command that a journal cannot understand.
const poison = "poison"

func summary(data []byte) string {
	if len(data) > 64 {
		return fmt.Sprintf("%d bytes, %x", len(data), sha256.Sum256(data))
	}
	return string(data)
}

func (j *journal) Apply(data []byte) error {
	if string(data) == poison {
		return errors.New("unknown command")
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lines = append(j.lines, summary(data))
	return nil
}

func (j *journal) Snapshot() io.WriterTo {
	return bytes.NewReader(must(json.Marshal(j.read())))
}

func (j *journal) Restore(r io.Reader) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.restores++
	j.lines = nil
	return json.NewDecoder(r).Decode(&j.lines)
}

func (j *journal) read() []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.lines)
}

// logBook collects a node's messages.
type logBook struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBook) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBook) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// host is a node's directory and settings, and the node while it runs.
type host struct {
	*Node
	t       *testing.T
	cfg     Config
	journal *journal
	book    logBook
	linking sync.WaitGroup
}

func newHost(t *testing.T, name string) *host {
	h := &host{t: t}
	h.cfg = Config{Dir: t.TempDir(), Name: name, Listen: "127.0.0.1:0", Level: 1, Logger: slog.New(slog.NewTextHandler(&h.book, nil))}
	t.Cleanup(func() {
		h.kill()
		if t.Failed() {
			t.Logf("log of %s:\n%s", name, &h.book)
		}
	})
	return h
}

func (h *host) tryOpen() (err error) {
	h.journal = new(journal)
	h.cfg.Machine = h.journal
	h.Node, err = Open(h.cfg)
	return err
}

// open starts the node, and leaves calling Connect to the test.
func (h *host) open() *host {
	h.t.Helper()
	check(h.t, h.tryOpen())
	return h
}

// comeOver waits until a later epoch has stopped the node, and starts it again as an agent would.
func (h *host) comeOver() *host {
	h.t.Helper()
	awaitClosed(h.t, h.cfg.Name+"'s old epoch", h.Done())
	wantIs(h.t, h.Err(), ErrNewEpoch)
	h.kill()
	return h.start()
}

// offline is the Config for a call on a directory that no node has open.
func (h *host) offline() Config {
	cfg := h.cfg
	cfg.Machine = new(journal)
	return cfg
}

// start starts the node and keeps it linked, as an agent would.
func (h *host) start() *host {
	h.t.Helper()
	n := h.open().Node
	h.linking.Go(func() {
		for {
			k, err := n.Connect(context.Background())
			if err != nil {
				return
			}
			<-k.Done()
		}
	})
	return h
}

// kill stops the node as a crash would, with no handover.
func (h *host) kill() {
	if h.Node != nil {
		h.halt()
		h.linking.Wait()
	}
}

func (h *host) tryJoin(token string) error {
	return Join(deadline(h.t), h.cfg, token)
}

func (h *host) join(token string) *host {
	h.t.Helper()
	check(h.t, h.tryJoin(token))
	return h
}

func (h *host) leadership() *Leadership {
	h.t.Helper()
	l, err := h.Lead(deadline(h.t))
	check(h.t, err)
	return l
}

func (h *host) connect() *Link {
	h.t.Helper()
	k, err := h.Connect(deadline(h.t))
	check(h.t, err)
	return k
}

func (h *host) token(o TokenOptions) string {
	h.t.Helper()
	if o.TTL == 0 {
		o.TTL = time.Hour
	}
	token, err := h.leadership().NewToken(o)
	check(h.t, err)
	return token
}

func (h *host) commit(commands ...string) {
	h.t.Helper()
	for _, c := range commands {
		check(h.t, h.leadership().Commit([]byte(c)))
	}
}

// compact takes a snapshot and drops the log before it.
func (h *host) compact() {
	h.t.Helper()
	config := h.replica.raft.ReloadableConfig()
	config.TrailingLogs = 0
	check(h.t, h.replica.raft.ReloadConfig(config))
	check(h.t, h.replica.raft.Snapshot().Error())
}

func (h *host) awaitJournal(want ...string) {
	h.t.Helper()
	eventually(h.t, fmt.Sprintf("%s holds %.200q", h.cfg.Name, fmt.Sprint(want)), func() bool { return slices.Equal(h.journal.read(), want) })
}

// pool is a set of hosts, of which the first is the founder.
type pool []*host

// newPool starts size full members and waits until they have their voters.
func newPool(t *testing.T, size int) pool {
	t.Helper()
	p := pool{newHost(t, "n0").start()}
	for len(p) < size {
		p = p.grow("")
	}
	p.awaitVoters(seatsFor(size, 1))
	return p
}

func (p pool) grow(zone string) pool {
	h := newHost(p[0].t, fmt.Sprint("n", len(p)))
	h.cfg.Zone = zone
	return append(p, h.join(p.leader().token(TokenOptions{})).start())
}

func (p pool) leader() (leader *host) {
	p[0].t.Helper()
	eventually(p[0].t, "a node leads", func() bool {
		for _, h := range p {
			if h.leading() != nil {
				leader = h
			}
		}
		return leader != nil
	})
	return leader
}

func (p pool) where(keep func(*host) bool) pool {
	return slices.DeleteFunc(slices.Clone(p), func(h *host) bool { return !keep(h) })
}

func (p pool) without(h *host) pool {
	return p.where(func(other *host) bool { return other != h })
}

func (p pool) voters() pool {
	return p.where(func(h *host) bool { return h.Self().Voter })
}

// awaitVoters waits until there are count voters and no learner, and every running node has stored them.
func (p pool) awaitVoters(count int) {
	p[0].t.Helper()
	eventually(p[0].t, fmt.Sprint("all know of ", count, " voters"), func() bool {
		r := p.leader().replica
		voters := r.voters()
		behind := p.where(func(h *host) bool { return h.ctx.Err() == nil && !slices.Equal(h.peers.get().Voters, voters) })
		return len(voters) == count && len(r.servers()) == count && len(behind) == 0
	})
}

func deadline(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	t.Cleanup(cancel)
	return ctx
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Since(start) > patience {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

func awaitClosed(t *testing.T, what string, done <-chan struct{}) {
	t.Helper()
	select {
	case <-done:
	case <-time.After(patience):
		t.Fatalf("timed out waiting for the end of %s", what)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, phrases ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("got no error, want one with %q", phrases)
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			t.Fatalf("got %q, want an error with %q", err, phrase)
		}
	}
}

func wantIs(t *testing.T, err, target error) {
	t.Helper()
	if !errors.Is(err, target) {
		t.Fatalf("got error %v, want %v", err, target)
	}
}
