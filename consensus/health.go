package consensus

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"slices"
	"sync"
	"time"
)

// Validity is when a node's certificate holds.
type Validity struct {
	// Issued is by the issuer's clock, and Due is when the node begins to ask for the next.
	Issued, Due, Expires time.Time
	// AuthorityExpires is the end of the pool's own certificate.
	AuthorityExpires time.Time
}

// Validity describes the certificate that the node has in use.
func (n *Node) Validity() Validity {
	leaf := n.creds.own.Load().Leaf
	issued := leaf.NotBefore.Add(clockSkew)
	return Validity{issued, issued.Add(leaf.NotAfter.Sub(issued) / 3), leaf.NotAfter, n.creds.ca.NotAfter}
}

// Contact is a voter, as a call has found it.
type Contact struct {
	// Name is the address if the name is not known.
	Name, Addr string
	// Err is why it has not answered. Untimely says that this node's clock is outside the life of its certificate.
	Err      error
	Untimely bool
	// Behind counts the entries that it lacks, of those that were committed before the call. Only a leader knows them.
	Behind uint64
}

// CallVoters calls each voter that this node knows of, by name, and waits for them until ctx ends.
func (n *Node) CallVoters(ctx context.Context) []Contact {
	return n.callVoters(ctx, n.peers.get().Voters, 0)
}

// CallVoters is [Node.CallVoters], and also waits for each to hold what has been committed so far.
func (l *Leadership) CallVoters(ctx context.Context) []Contact {
	return l.node.callVoters(ctx, l.voters(), l.raft.CommitIndex())
}

func (n *Node) callVoters(ctx context.Context, voters []voter, committed uint64) []Contact {
	contacts, names := make([]Contact, len(voters)), n.peers.get().Names
	var calls sync.WaitGroup
	for i, v := range voters {
		c := &contacts[i]
		if *c = (Contact{Name: cmp.Or(names[v.ID], v.Addr), Addr: v.Addr}); v.ID == n.id.ID {
			c.Name, c.Addr = n.cfg.Name, n.addr
		} else {
			calls.Go(func() { n.contact(ctx, v, committed, c) })
		}
	}
	calls.Wait()
	slices.SortFunc(contacts, func(a, b Contact) int { return cmp.Compare(a.Name, b.Name) })
	return contacts
}

func (n *Node) contact(ctx context.Context, v voter, committed uint64, c *Contact) {
	theirs, err := n.call(ctx, v)
	if c.Err = err; err != nil {
		invalid, _ := errors.AsType[x509.CertificateInvalidError](err)
		if c.Untimely = invalid.Reason == x509.Expired; ctx.Err() != nil {
			c.Err = errors.New("no answer")
		}
		return
	}
	// An entry is committed once a majority has it, so a sound voter may be a moment behind.
	for pause := 20 * time.Millisecond; err == nil; pause *= 2 {
		if c.Name, c.Behind = theirs.Name, committed-min(committed, theirs.LastIndex); c.Behind == 0 || !sleep(ctx, pause) {
			return
		}
		theirs, err = n.call(ctx, v)
	}
}
