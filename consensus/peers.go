package consensus

import (
	"cmp"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// reign orders leaders. Raft's term starts over in each epoch.
type reign struct {
	Epoch uint64 `cbor:"1,keyasint"`
	Term  uint64 `cbor:"2,keyasint"`
}

func (r reign) before(o reign) bool {
	return cmp.Or(cmp.Compare(r.Epoch, o.Epoch), cmp.Compare(r.Term, o.Term)) < 0
}

type voter struct {
	ID   string `cbor:"1,keyasint"`
	Addr string `cbor:"2,keyasint"`
}

func hasVoter(voters []voter, id string) bool {
	return slices.ContainsFunc(voters, func(v voter) bool { return v.ID == id })
}

// peers is what every node, with or without a log, remembers of its pool.
type peers struct {
	Version int `cbor:"1,keyasint"`
	// Reign is the newest that this node has linked to. Its term is 0 if the node has only heard of the epoch.
	Reign  reign   `cbor:"2,keyasint"`
	Voters []voter `cbor:"3,keyasint"`
	// Removed lists former full members in order of removal. Former workers need no list: no node trusts a worker's
	// certificate but the leader, which knows the members.
	Removed []string `cbor:"4,keyasint,omitempty"`
	// Expelled is set once the pool has said that this node was removed.
	Expelled bool `cbor:"5,keyasint,omitempty"`
	// Port is the last one listened on.
	Port int `cbor:"6,keyasint,omitempty"`
	// Unknown is set while the pool says that it has no record of this node.
	Unknown bool `cbor:"7,keyasint,omitempty"`
	// Names and AsOf are as in news.
	Names map[string]string `cbor:"8,keyasint,omitempty"`
	AsOf  uint64            `cbor:"9,keyasint,omitempty"`
}

// addAddresses adds places to ask for the leader, as voters without an id. The leader's next news replaces them.
func (p *peers) addAddresses(addrs ...string) {
	for _, addr := range addrs {
		if addr != "" && !slices.ContainsFunc(p.Voters, func(v voter) bool { return v.Addr == addr }) {
			p.Voters = append(slices.Clip(p.Voters), voter{Addr: addr})
		}
	}
}

// describeVoters lists the voters but self, for a message.
func (p peers) describeVoters(self string) string {
	var words []string
	for _, v := range p.Voters {
		if v.ID != self {
			words = append(words, strings.TrimPrefix(p.Names[v.ID]+" at "+v.Addr, " at "))
		}
	}
	return strings.Join(words, ", ")
}

// peerStore keeps peers on disk.
type peerStore struct {
	path string

	mu      sync.Mutex
	current peers
	closed  bool
}

func openPeers(folder string) (*peerStore, error) {
	s := &peerStore{path: filepath.Join(folder, peersFile)}
	if err := readFile(s.path, &s.current); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *peerStore) get() peers {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.current
}

// update stores what change makes of the peers. Readers share the slices, so change must replace them, not edit them.
func (s *peerStore) update(change func(*peers)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return errClosed
	}
	next := s.current
	change(&next)
	if reflect.DeepEqual(next, s.current) {
		return nil
	}
	if err := writeFile(s.path, next); err != nil {
		return err
	}
	s.current = next
	return nil
}

// close keeps a link that is still winding down from writing to a directory that the node has given up.
func (s *peerStore) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
}

// hear records news from the leader of a reign, unless a later leader has been heard.
func (p *peers) hear(from reign, n news) {
	if from.before(p.Reign) {
		return
	}
	p.Reign, p.Voters, p.Names, p.AsOf, p.Unknown = from, n.Voters, n.Names, n.AsOf, false
	p.Removed = slices.Concat(p.Removed[:min(int(n.Skipped), len(p.Removed))], n.Removed)
}

func (s *peerStore) hear(from reign, n news) error {
	return s.update(func(p *peers) { p.hear(from, n) })
}
