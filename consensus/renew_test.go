package consensus

import (
	"crypto/tls"
	"crypto/x509"
	"path/filepath"
	"testing"
	"time"
)

var never = time.Now().AddDate(100, 0, 0)

func (h *host) expiry() time.Time { return h.creds.own.Load().Leaf.NotAfter }

// expire gives a node that is not running a certificate whose time is up.
func (h *host) expire(issuer *host) {
	h.t.Helper()
	ca := authority{cert: issuer.creds.ca}
	issuer.replica.fsm.view(func(s *state) { ca.key = s.CAKey })
	id := must(loadIdentity(h.cfg.Dir))
	id.Cert = must(ca.issue(record{ID: id.ID, Key: publicKey(id.Key), Rights: id.Rights}, time.Now().Add(-time.Hour), time.Minute))
	check(h.t, writeFile(filepath.Join(h.cfg.Dir, identityFile), id))
}

func TestCertificatesRenewUnderALiveLink(t *testing.T) {
	t.Parallel()
	leader := newHost(t, "n0")
	leader.cfg.certLife = 4 * time.Second
	l := leader.open().leadership()
	worker := newHost(t, "w").join(leader.token(TokenOptions{Worker: true})).open()
	near, far := worker.connect(), must(l.Accept())
	first := worker.expiry()
	eventually(t, "the first certificates have expired", func() bool { return time.Now().After(first) })
	wantStream(t, near, far)
	worker.connect()
	worker.kill()
	stored := must(must(loadIdentity(worker.cfg.Dir)).credentials()).own.Load().Leaf
	if !stored.NotAfter.After(first) || holderOf(stored).full {
		t.Errorf("stored a certificate for %v until %v", stored.Subject, stored.NotAfter)
	}
}

func TestPoolComesUpAfterAllHasExpired(t *testing.T) {
	t.Parallel()
	p := newPool(t, 4)
	leader := p.leader()
	p = append(p, newHost(t, "w").join(leader.token(TokenOptions{Worker: true})).start())
	if left := time.Until(p[4].expiry()); left < 364*24*time.Hour || left > 366*24*time.Hour || leader.creds.ca.NotAfter.Before(never) {
		t.Errorf("a certificate lasts %v, and the CA until %v", left, leader.creds.ca.NotAfter)
	}
	leader.commit("a")
	leader.compact() // one voter has the CA's key from a snapshot, and two from the log
	p.kill()
	for _, h := range p {
		h.expire(leader)
	}
	for _, h := range p {
		h.start()
	}
	for _, h := range p {
		eventually(t, h.cfg.Name+" links", func() bool { return p.leader().leadership().linked(h.id.ID) && h.expiry().After(time.Now()) })
	}
	p.leader().awaitJournal("a")
}

func TestExpiredCertificateIsOnlyGoodForRenewal(t *testing.T) {
	t.Parallel()
	leader := newHost(t, "n0").open()
	h := newHost(t, "n1").join(leader.token(TokenOptions{}))
	h.expire(leader)
	expired := *must(must(loadIdentity(h.cfg.Dir)).credentials()).own.Load()
	ask := func(cert tls.Certificate, proto string, request any) (a answer, err error) {
		conn := must(dialTLS(deadline(t), dialTCP, leader.addr, clientConfig(proto, []tls.Certificate{cert}, func([]*x509.Certificate) error { return nil })))
		defer conn.Close()
		_ = writeFrame(conn, request) // the read has the reason
		err = readFrame(conn, maxAnswer, formatVersion, &a)
		return a, err
	}
	for _, proto := range []string{protoLink, protoRaft, protoCall} {
		_, err := ask(expired, proto, hello{Version: formatVersion, Profile: h.cfg.profile("")})
		wantError(t, err, "bad certificate")
	}
	request := renewal{Version: formatVersion}
	_, err := ask(*newHost(t, "stranger").open().creds.own.Load(), protoRenew, request)
	wantError(t, err, "bad certificate")

	key, id := newKey(), must(loadIdentity(h.cfg.Dir)).ID
	otherKey := tls.Certificate{Certificate: [][]byte{must(leader.issue(record{ID: id, Key: publicKey(key)}))}, PrivateKey: key}
	if a := must(ask(otherKey, protoRenew, request)); a.Grant != nil || a.Refusal == nil {
		t.Errorf("another key got %+v", a)
	}
	if a := must(ask(expired, protoRenew, request)); a.Grant == nil {
		t.Errorf("a member got %+v", a)
	}

	check(t, leader.leadership().Remove(id))
	awaitClosed(t, "the removed node", h.start().Done())
	if wantIs(t, h.Err(), ErrRemoved); h.expiry().After(time.Now()) {
		t.Error("a removed node was renewed")
	}
}
