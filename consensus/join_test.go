package consensus

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestJoinReplacesThePoolOnlyOnSuccess(t *testing.T) {
	t.Parallel()
	leader := newHost(t, "n0").open()
	good := leader.token(TokenOptions{})
	altered := func(change func(*token)) string {
		tok := must(parseToken(good))
		change(&tok)
		return tok.String()
	}
	expired := leader.token(TokenOptions{TTL: time.Nanosecond})
	h := newHost(t, "n1").open()
	h.commit("own")
	ownPool := h.Pool()
	h.kill()

	wantError(t, h.tryJoin(good[:len(good)-3]), "damaged", "copy it again")
	wantError(t, h.tryJoin("hello"), "not a join token")
	wantError(t, h.tryJoin(expired), "expired at", "make a new one")
	wantError(t, h.tryJoin(altered(func(t *token) { t.Secret[0]++ })), "does not know", "make a new one")
	wantError(t, h.tryJoin(altered(func(t *token) { t.Pin[0]++ })), "another pool answers", "make a new token")
	extended := must(parseToken(expired))
	extended.Expires += time.Hour.Milliseconds()
	wantError(t, h.tryJoin(extended.String()), "expired")
	h.cfg.Name = "n0"
	wantError(t, h.tryJoin(good), `"n0" is taken`, "choose another name")

	h.cfg.Name = "n1"
	h.open().awaitJournal("own")
	if h.Pool() != ownPool || len(leader.leadership().Members()) != 1 {
		t.Fatal("a failed join changed a pool")
	}
	h.kill()

	h.join(" " + good + "\n").open().connect()
	if h.Pool() != must(TokenPool(good)) || len(h.journal.read()) > 0 {
		t.Errorf("in pool %s with %q", h.Pool(), h.journal.read())
	}
	if entries := must(os.ReadDir(h.cfg.Dir)); len(entries) != 2 {
		t.Errorf("the directory holds %v, want an identity and one folder", entries)
	}

	// A member needs neither the pool nor a live token to join again.
	id := h.Self().ID
	h.kill()
	leader.kill()
	if h.join(good).join(expired).open().Self().ID != id {
		t.Error("joining twice made another node")
	}
}

func TestSecretsStayWhereTheyBelong(t *testing.T) {
	t.Parallel()
	leader := newHost(t, "n0").open()
	text := leader.token(TokenOptions{Worker: true})
	tok := must(parseToken(text))
	worker := newHost(t, "w").join(text).open()
	worker.connect()
	var caKey []byte
	leader.replica.fsm.view(func(s *state) { caKey = s.CAKey.Seed() })
	for h, secret := range map[*host][]byte{leader: tok.Secret, worker: caKey} {
		for path, data := range files(t, h.cfg.Dir) {
			if bytes.Contains(data, secret) {
				t.Errorf("%s holds a secret", path)
			}
		}
	}

	// Neither another pool nor a worker of this one is sent the secret.
	for _, impostor := range []*host{newHost(t, "stranger").open(), worker} {
		received := make(chan []byte, 1)
		tok.Addrs = []string{fakePort(t, impostor, func(conn *tls.Conn) {
			data, _ := io.ReadAll(conn)
			received <- data
		})}
		j := &joiner{token: tok, strangers: map[string]bool{}, request: joinRequest{Secret: tok.Secret}}
		if err := j.try(deadline(t), tok.Addrs[0], nil); err == nil || len(<-received) > 0 {
			t.Errorf("%s was sent a request", impostor.cfg.Name)
		}
	}
}

func TestJoinAgainAfterALostAnswer(t *testing.T) {
	t.Parallel()
	leader := newHost(t, "n0").open()
	text, l := leader.token(TokenOptions{}), leader.leadership()
	enrolUnheard := func(h *host) string {
		a := must(loadApplicant(h.cfg.Dir, leader.Pool()))
		must(l.enrol(joinRequest{
			Secret:    must(parseToken(text)).Secret,
			Applicant: record{ID: a.ID, Key: publicKey(a.Key), Profile: h.cfg.profile("")},
		}))
		return a.ID
	}
	h := newHost(t, "n1")
	if id := enrolUnheard(h); h.join(text).open().Self().ID != id || len(l.Members()) != 2 {
		t.Errorf("members are %+v, want n1 once, as %s", l.Members(), id)
	}

	h = newHost(t, "n2")
	check(t, l.Remove(enrolUnheard(h)))
	h.join(text).open().connect()
}

func TestJoinRidesOutAnElection(t *testing.T) {
	t.Parallel()
	p := newPool(t, 3)
	token := p.leader().token(TokenOptions{})
	p.leader().kill()
	newHost(t, "late").join(token).open().connect()
}

func TestJoinGivesUpWithItsContext(t *testing.T) {
	t.Parallel()
	leader := newHost(t, "n0").open()
	tok := must(parseToken(leader.token(TokenOptions{})))
	tok.Addrs = []string{fakePort(t, leader, drain)}
	ctx, cancel := context.WithTimeout(context.Background(), 50*time.Millisecond)
	defer cancel()
	h := newHost(t, "n1")
	err := Join(ctx, h.cfg, tok.String())
	wantIs(t, err, context.DeadlineExceeded)
	wantError(t, err, tok.Addrs[0])
	_, err = os.Stat(filepath.Join(h.cfg.Dir, identityFile))
	wantIs(t, err, os.ErrNotExist)
}

func TestNewTokenLeadsToAMovedPool(t *testing.T) {
	t.Parallel()
	leader := newHost(t, "n0").open()
	h := newHost(t, "w").join(leader.token(TokenOptions{Worker: true}))
	leader.kill()
	leader.cfg.Listen = "127.0.0.2:0"
	h.join(leader.open().token(TokenOptions{Worker: true})).open().connect()
}

func TestFullMembersRunAsRootOrTheFounder(t *testing.T) {
	t.Parallel()
	as := func(name string, uid int) *host {
		h := newHost(t, name)
		h.cfg.UID = uid
		return h
	}
	leader := as("founder", 1000).open()
	full := leader.token(TokenOptions{})
	as("same", 1000).join(full)
	as("root", 0).join(full)
	other := as("other", 1001)
	wantError(t, other.tryJoin(full), "uid 1001", "uid 1000", "worker token")
	other.join(leader.token(TokenOptions{Worker: true}))
}

func TestTokenLifetimes(t *testing.T) {
	t.Parallel()
	h := newHost(t, "n0").open()
	_, err := h.leadership().NewToken(TokenOptions{})
	wantError(t, err, "positive lifetime")
	_, err = h.leadership().NewToken(TokenOptions{TTL: time.Hour, Users: []string{"ann"}})
	wantError(t, err, "worker token")

	h.token(TokenOptions{TTL: time.Hour})
	h.token(TokenOptions{TTL: time.Millisecond})
	eventually(t, "only the expired token is pruned", func() (pruned bool) {
		h.replica.fsm.view(func(s *state) { pruned = len(s.Tokens) == 1 })
		return pruned
	})
}
