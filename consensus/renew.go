package consensus

import (
	"context"
	"crypto/tls"
	"errors"
	"path/filepath"
	"sync/atomic"
	"time"
)

// A renewal has a connection of its own, since a node whose certificate has expired can have no link.

// clockCheck bounds a wait for a time of day, which a timer misses if the clock is set or the host sleeps.
const clockCheck = time.Minute

// keepCertified renews the node's certificate whenever a third of its life has passed.
func (n *Node) keepCertified() {
	for pause := time.Duration(0); sleep(n.ctx, min(pause, clockCheck)); {
		leaf := n.creds.own.Load().Leaf
		issued := leaf.NotBefore.Add(clockSkew)
		life := leaf.NotAfter.Sub(issued)
		if pause = time.Until(issued.Add(life / 3)); pause > 0 && time.Now().After(leaf.NotBefore) {
			continue
		}
		// The pause is for a host whose clock is so wrong that even a new certificate is due.
		pause = life / 30
		err := n.renew(leaf.NotAfter.Add(-life / 6))
		if r, ok := errors.AsType[*refusal](err); ok {
			_ = n.refused(r)
		} else if err != nil && n.ctx.Err() == nil {
			n.log.Warn("cannot renew this node's certificate", "expires", leaf.NotAfter, "error", err)
		}
	}
}

// renew waits for a new certificate and puts it to use. Connections that are open stay so.
func (n *Node) renew(urgent time.Time) error {
	var cert atomic.Pointer[[]byte]
	try := func(ctx context.Context, addr string, learn func([]string)) (err error) {
		var der []byte
		if addr == ownNode {
			der, err = n.certifySelf(ctx, urgent, learn)
		} else {
			der, err = n.askForCertificate(ctx, addr, learn)
		}
		if err == nil {
			cert.Store(&der)
		}
		return err
	}
	// Connect reports a leader that cannot be found.
	if err := search(n.ctx, []string{ownNode}, try, func(error) {}); err != nil {
		return err
	}
	id := *n.id
	id.Cert = *cert.Load()
	renewed, err := id.credentials()
	if err != nil {
		return err
	}
	// If it cannot be stored, the next start renews the old one again.
	err = writeFile(filepath.Join(n.cfg.Dir, identityFile), id)
	n.creds.own.Store(renewed.own.Load())
	return err
}

// certifySelf waits until this node leads. Once the matter is urgent and no leader has answered, having a vote is
// enough: voters whose certificates have expired could never elect one.
func (n *Node) certifySelf(ctx context.Context, urgent time.Time, learn func([]string)) ([]byte, error) {
	self := holderOf(n.creds.own.Load().Leaf)
	for start := time.Now(); ; {
		changed := n.changed.next()
		if l := n.leading(); l != nil {
			return l.certify(self, n.cfg.Name)
		}
		overdue := time.Since(start) >= beatInterval && time.Now().After(urgent)
		if overdue && n.replica != nil && hasVoter(n.replica.voters(), self.id) && !n.knowsRemoved(self.id) {
			return n.issue(record{ID: self.id, Key: self.key})
		}
		learn(n.whereToAsk())
		select {
		case <-changed:
		case <-time.After(beatInterval):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (n *Node) askForCertificate(ctx context.Context, addr string, learn func([]string)) ([]byte, error) {
	conn, _, err := n.dial(ctx, addr, protoRenew)
	if err != nil {
		return nil, err
	}
	defer hangUp(conn)
	defer context.AfterFunc(ctx, func() { hangUp(conn) })()
	if err := writeFrame(conn, renewal{Version: formatVersion, Name: n.cfg.Name}); err != nil {
		return nil, err
	}
	var a answer
	if err := readFrame(watch(conn), maxAnswer, formatVersion, &a); err != nil {
		return nil, err
	}
	if a.Grant == nil && a.Refusal == nil {
		learn(a.Try)
		return nil, errors.New("that node does not lead the pool")
	}
	if err := n.weigh(a); err != nil {
		return nil, err
	}
	return a.Grant.Cert, nil
}

// serveRenewal answers one request, from a peer whose certificate may have expired.
func (n *Node) serveRenewal(conn *tls.Conn, peer holder) error {
	var req renewal
	if err := readFrame(conn, maxRequest, formatVersion, &req); err != nil {
		return err
	}
	l := n.leading()
	if l == nil {
		return answer{Try: n.whereToAsk()}.writeTo(conn)
	}
	cert, err := l.certify(peer, req.Name)
	if r, ok := errors.AsType[*refusal](err); ok {
		return answer{Reign: l.reign, Refusal: r}.writeTo(conn)
	} else if err != nil {
		return err
	}
	return answer{Reign: l.reign, Grant: &grant{Cert: cert}}.writeTo(conn)
}

// certify issues a new certificate to a member.
func (l *Leadership) certify(peer holder, name string) ([]byte, error) {
	// A deposed leader may have missed a removal.
	err := l.Verify()
	var r record
	if err == nil {
		l.fsm.view(func(s *state) { r, err = s.recognize(peer, name) })
	}
	if err != nil {
		return nil, err
	}
	return l.node.issue(r)
}

// issue works on a node that holds the log.
func (n *Node) issue(r record) ([]byte, error) {
	var ca authority
	var err error
	n.replica.fsm.view(func(s *state) { ca, err = openAuthority(n.id.CA, s.CAKey) })
	if err != nil {
		return nil, err
	}
	return ca.issue(r, time.Now(), n.cfg.certLifetime())
}
