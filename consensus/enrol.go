package consensus

import (
	"crypto/ed25519"
	"crypto/tls"
	"errors"
	"time"
)

// serveJoin answers one request to join.
func (n *Node) serveJoin(conn *tls.Conn) error {
	var req joinRequest
	if err := readFrame(conn, maxRequest, formatVersion, &req); errors.Is(err, errNewer) {
		return answer{Refusal: refuse(refusedRequest, "this node runs a newer release than the pool can enrol: upgrade the pool first")}.writeTo(conn)
	} else if err != nil {
		return err
	}
	l := n.leading()
	if l == nil {
		return answer{Try: n.whereToAsk()}.writeTo(conn)
	}
	g, err := l.enrol(req)
	r, refused := errors.AsType[*refusal](err)
	if err != nil && !refused {
		return err
	}
	return answer{Reign: l.reign, Refusal: r, Grant: g}.writeTo(conn)
}

func (l *Leadership) enrol(req joinRequest) (*grant, error) {
	var (
		t          tokenRecord
		founderUID int
		r          = req.Applicant
	)
	l.fsm.view(func(s *state) { t, founderUID = s.Tokens[hashSecret(req.Secret)], s.FounderUID })
	if t.Expires <= time.Now().UnixMilli() {
		return nil, refuse(refusedToken, "the pool does not know this join token, or it has expired: make a new one on a node of the pool")
	}
	if checkID(r.ID) != nil || len(r.Key) != ed25519.PublicKeySize {
		return nil, refuse(refusedRequest, "the request to join has no valid node id and key")
	}
	if err := r.Profile.validate(); err != nil {
		return nil, err
	}
	r.Rights = t.Rights
	if !r.Rights.Worker && req.UID != 0 && req.UID != founderUID {
		return nil, refuse(refusedRequest, "an agent that runs as uid %d cannot be a full member of a pool founded by uid %d: join with a worker token", req.UID, founderUID)
	}
	cert, err := l.node.issue(r)
	if err != nil {
		return nil, err
	}
	if err := l.commit(entry{Enrol: &r}); err != nil {
		return nil, err
	}
	l.node.log.Info("node joined", "node", r.Profile.Name, "id", r.ID, "worker", r.Rights.Worker)
	return &grant{Cert: cert, Rights: r.Rights, News: l.currentNews()}, nil
}
