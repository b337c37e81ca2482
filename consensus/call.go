package consensus

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// standing is what two nodes tell each other in a call, and at the start of a Raft connection. The caller speaks first.
type standing struct {
	Version int    `cbor:"1,keyasint"`
	Name    string `cbor:"2,keyasint"`
	Epoch   uint64 `cbor:"3,keyasint"`
	// LastTerm and LastIndex are those of the last entry of the log.
	LastTerm  uint64 `cbor:"4,keyasint,omitempty"`
	LastIndex uint64 `cbor:"5,keyasint,omitempty"`
	Leads     bool   `cbor:"6,keyasint,omitempty"`
	// Try says where to ask for the leader, starting with the speaker's own address.
	Try []string `cbor:"7,keyasint,omitempty"`
	// Mourns is the id of the leader, if the speaker has just seen it die.
	Mourns string `cbor:"8,keyasint,omitempty"`
	Stands bool   `cbor:"9,keyasint,omitempty"`
}

// compareLogs is positive if a's log is more up to date than b's.
func compareLogs(a, b standing) int {
	return cmp.Or(cmp.Compare(a.Epoch, b.Epoch), cmp.Compare(a.LastTerm, b.LastTerm), cmp.Compare(a.LastIndex, b.LastIndex))
}

func (n *Node) standing() standing {
	s := standing{Version: formatVersion, Name: n.cfg.Name, Epoch: n.epoch()}
	if n.replica == nil {
		return s
	}
	r := n.replica.raft
	stats := r.Stats() // the only way to the last term
	number := func(name string) uint64 { return must(strconv.ParseUint(stats[name], 10, 64)) }
	s.LastTerm = max(number("last_log_term"), number("last_snapshot_term"))
	s.LastIndex, s.Leads, s.Stands = r.LastIndex(), r.State() == raft.Leader, r.State() == raft.Candidate
	if dead := n.replica.mourned.Load(); dead != nil {
		s.Mourns = dead.ID
	}
	s.Try = append([]string{n.addr}, n.whereToAsk()...)
	return s
}

// greet is the caller's side of the exchange.
func (n *Node) greet(ctx context.Context, conn *tls.Conn, peer holder) (theirs standing, err error) {
	defer context.AfterFunc(ctx, func() { hangUp(conn) })()
	_ = conn.SetDeadline(time.Now().Add(silenceLimit))
	if err := writeFrame(conn, n.standing()); err != nil {
		return theirs, err
	}
	if err := readFrame(conn, maxStanding, formatVersion, &theirs); err != nil {
		return theirs, err
	}
	_ = conn.SetDeadline(time.Time{})
	return theirs, n.meetEpoch(peer, theirs.Epoch, theirs.Try)
}

// answerGreeting is the other side.
func (n *Node) answerGreeting(conn *tls.Conn, peer holder) (theirs standing, err error) {
	if n.knowsRemoved(peer.id) {
		return theirs, fmt.Errorf("node %s was removed from the pool", peer.id)
	}
	if err := readFrame(conn, maxStanding, formatVersion, &theirs); err != nil {
		return theirs, err
	}
	if err := n.meetEpoch(peer, theirs.Epoch, theirs.Try); err != nil {
		return theirs, err
	}
	if peer.full && theirs.Leads && theirs.Epoch == n.epoch() && len(theirs.Try) > 0 {
		n.calledBy.Store(&voter{peer.id, theirs.Try[0]})
		n.changed.notify()
	}
	return theirs, writeFrame(conn, n.standing())
}

// call asks a full member how it stands. Any other than this node will do if its id is not known.
func (n *Node) call(ctx context.Context, v voter) (standing, error) {
	conn, peer, err := n.dial(ctx, v.Addr, protoCall)
	if err != nil {
		return standing{}, err
	}
	defer hangUp(conn)
	if peer.id == n.id.ID || v.ID != "" && v.ID != peer.id {
		return standing{}, fmt.Errorf("%s is now node %s", v.Addr, peer.id)
	}
	return n.greet(ctx, conn, peer)
}

// callAll calls the voters at once. The answer of one that gives none is nil.
func (n *Node) callAll(ctx context.Context, voters []voter) []*standing {
	answers := make([]*standing, len(voters))
	var calls sync.WaitGroup
	for i, v := range voters {
		calls.Go(func() {
			if s, err := n.call(ctx, v); err == nil {
				answers[i] = &s
			}
		})
	}
	calls.Wait()
	return answers
}

// Survivor is another voter, as Survey found it.
type Survivor struct {
	// Name is the address if the name is not known.
	Name, Addr string
	// Ahead says that its log is more up to date than this node's.
	Answers, Leads, Ahead bool
}

// Survey asks the other voters that this node knows of how they stand, for at most five seconds. It shows whether a
// Recover is needed, and where it would lose least.
func (n *Node) Survey(ctx context.Context) []Survivor {
	ctx, cancel := context.WithTimeout(ctx, silenceLimit)
	defer cancel()
	known := n.peers.get()
	all := known.Voters
	if n.replica != nil {
		all = slices.Concat(n.replica.voters(), all)
	}
	var voters []voter
	for _, v := range all {
		listed := slices.ContainsFunc(voters, func(o voter) bool { return o == v || v.ID == "" && o.Addr == v.Addr })
		if v.ID != n.id.ID && v.Addr != n.addr && !listed {
			voters = append(voters, v)
		}
	}
	var survivors []Survivor
	own := n.standing()
	for i, theirs := range n.callAll(ctx, voters) {
		v := voters[i]
		s := Survivor{Name: cmp.Or(known.Names[v.ID], v.Addr), Addr: v.Addr}
		if theirs != nil {
			s.Name, s.Answers, s.Ahead = theirs.Name, true, compareLogs(*theirs, own) > 0
			s.Leads = theirs.Leads && theirs.Epoch >= own.Epoch
		}
		survivors = append(survivors, s)
	}
	slices.SortFunc(survivors, func(a, b Survivor) int { return cmp.Compare(a.Name, b.Name) })
	return survivors
}
