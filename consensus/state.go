package consensus

import (
	"crypto/ed25519"
	"errors"
	"maps"
	"slices"
)

// entry is one command of the log. Exactly one field after Term is set.
type entry struct {
	// Level is the pool's format level once the entry is applied.
	Level int `cbor:"1,keyasint"`
	// Term is the only Raft term in which the entry may take effect.
	Term uint64 `cbor:"2,keyasint"`

	Piece  *piece       `cbor:"3,keyasint,omitempty"`
	Found  *founding    `cbor:"4,keyasint,omitempty"`
	Enrol  *record      `cbor:"5,keyasint,omitempty"`
	Update *update      `cbor:"6,keyasint,omitempty"`
	Remove string       `cbor:"7,keyasint,omitempty"`
	Token  *tokenRecord `cbor:"8,keyasint,omitempty"`
	// Prune drops the tokens that have expired at this time, in Unix milliseconds.
	Prune int64 `cbor:"9,keyasint,omitempty"`
	Seats int   `cbor:"10,keyasint,omitempty"`
	// Raise makes Level the pool's.
	Raise bool `cbor:"11,keyasint,omitempty"`
}

// piece is a part of the application's command; most commands have only one.
type piece struct {
	Data  []byte `cbor:"1,keyasint"`
	Index int    `cbor:"2,keyasint,omitempty"`
	More  bool   `cbor:"3,keyasint,omitempty"`
}

type founding struct {
	Epoch   uint64             `cbor:"1,keyasint"`
	UID     int                `cbor:"2,keyasint"`
	CAKey   ed25519.PrivateKey `cbor:"3,keyasint"`
	Founder record             `cbor:"4,keyasint"`
}

type update struct {
	ID      string  `cbor:"1,keyasint"`
	Profile profile `cbor:"2,keyasint"`
}

type tokenRecord struct {
	Hash    string `cbor:"1,keyasint"`
	Expires int64  `cbor:"2,keyasint"` // Unix milliseconds
	Rights  rights `cbor:"3,keyasint"`
}

// state is what this package replicates for itself. Encoded, it is the head of a snapshot.
type state struct {
	Level      int                `cbor:"1,keyasint"`
	Epoch      uint64             `cbor:"2,keyasint"`
	FounderUID int                `cbor:"3,keyasint"`
	CAKey      ed25519.PrivateKey `cbor:"4,keyasint"`
	// Seats is how many voters there should be. Raft's configuration cannot tell, in the middle of a change.
	Seats          int                    `cbor:"5,keyasint"`
	Members        map[string]record      `cbor:"6,keyasint"`
	RemovedFull    []string               `cbor:"7,keyasint,omitempty"`
	RemovedWorkers []string               `cbor:"8,keyasint,omitempty"`
	Tokens         map[string]tokenRecord `cbor:"9,keyasint"`
	// Staged holds the pieces of a command whose last piece has yet to come.
	Staged [][]byte `cbor:"10,keyasint,omitempty"`
}

func newState() *state {
	return &state{Members: map[string]record{}, Tokens: map[string]tokenRecord{}}
}

// clone shares the records and the lists of removed ids: the first are only replaced, the second only appended to.
func (s *state) clone() *state {
	c := *s
	c.Members, c.Tokens, c.Staged = maps.Clone(s.Members), maps.Clone(s.Tokens), slices.Clone(s.Staged)
	return &c
}

var (
	errSkipped        = errors.New("the entry came after its leadership had ended")
	errUnknownCommand = errors.New("the entry holds no command that this binary knows: upgrade this node")
)

// stage takes a piece, and returns the command if that completes it.
func (s *state) stage(p *piece) (command []byte, complete bool, err error) {
	staged := s.Staged
	s.Staged = nil
	switch {
	case p.Index == 0:
		staged = nil
	case p.Index != len(staged):
		return nil, false, errSkipped
	}
	staged = append(staged, p.Data)
	switch {
	case p.More:
		s.Staged = staged
		return nil, false, nil
	case p.Index == 0:
		return p.Data, true, nil
	}
	return slices.Concat(staged...), true, nil
}

// apply carries out any entry but a piece. A *refusal leaves the members as they were.
func (s *state) apply(e entry) error {
	// A leader appends the pieces of a command back to back, so any that are staged now will never be completed.
	s.Staged = nil
	switch {
	case e.Found != nil:
		s.Level, s.Epoch, s.FounderUID, s.CAKey, s.Seats = e.Level, e.Found.Epoch, e.Found.UID, e.Found.CAKey, 1
		s.Members[e.Found.Founder.ID] = e.Found.Founder
	case e.Enrol != nil:
		return s.enrol(*e.Enrol)
	case e.Update != nil:
		return s.update(*e.Update)
	case e.Remove != "":
		s.remove(e.Remove)
	case e.Token != nil:
		s.Tokens[e.Token.Hash] = *e.Token
	case e.Prune != 0:
		maps.DeleteFunc(s.Tokens, func(_ string, t tokenRecord) bool { return t.Expires <= e.Prune })
	case e.Seats != 0:
		s.Seats = e.Seats
	case e.Raise:
		s.Level = max(s.Level, e.Level)
	default:
		return errUnknownCommand
	}
	return nil
}

func (s *state) enrol(r record) error {
	if s.wasRemoved(r.ID) {
		return refuse(refusedRemoved, "node %s was removed from the pool", r.ID)
	}
	if old, ok := s.Members[r.ID]; ok {
		if !old.Key.Equal(r.Key) || !old.Rights.equal(r.Rights) {
			return refuse(refusedRequest, "node %q has already joined with another kind of token: remove it from the pool first", old.Profile.Name)
		}
		return nil // a retry
	}
	if err := s.checkProfile(r.ID, r.Profile); err != nil {
		return err
	}
	s.Members[r.ID] = r
	return nil
}

func (s *state) update(u update) error {
	r, ok := s.Members[u.ID]
	if !ok {
		return refuse(refusedRemoved, "node %s was removed from the pool", u.ID)
	}
	if err := s.checkProfile(u.ID, u.Profile); err != nil {
		return err
	}
	r.Profile = u.Profile
	s.Members[u.ID] = r
	return nil
}

func (s *state) remove(id string) {
	r, ok := s.Members[id]
	if !ok {
		return
	}
	delete(s.Members, id)
	if r.Rights.Worker {
		s.RemovedWorkers = append(s.RemovedWorkers, id)
	} else {
		s.RemovedFull = append(s.RemovedFull, id)
	}
}

// ban removes id, even if it joined after this state was saved.
func (s *state) ban(id string, worker bool) {
	if _, ok := s.Members[id]; !ok && !s.wasRemoved(id) {
		s.Members[id] = record{ID: id, Rights: rights{Worker: worker}}
	}
	s.remove(id)
}

// recognize returns the record of the member that holds a certificate, and calls itself name.
func (s *state) recognize(peer holder, name string) (record, error) {
	r, ok := s.Members[peer.id]
	switch {
	case !ok && s.wasRemoved(peer.id):
		return r, refuse(refusedRemoved, "node %q was removed from the pool", name)
	case !ok:
		return r, refuse(refusedUnknown, "the pool was restored or recovered from a state that does not know node %q: start it with a new token (--join, or join: in its settings); unless its name has been taken, it keeps its tasks", name)
	case !r.Key.Equal(peer.key):
		return r, refuse(refusedRequest, "the pool has no node %s with the key that %q holds: delete its data directory and join again", peer.id, name)
	}
	return r, nil
}

func (s *state) wasRemoved(id string) bool {
	return slices.Contains(s.RemovedFull, id) || slices.Contains(s.RemovedWorkers, id)
}

// levelSlack is how many format levels a member that holds no log may be behind the pool.
const levelSlack = 1

// checkProfile says why the member id may not be as p describes.
func (s *state) checkProfile(id string, p profile) error {
	if p.Level < s.Level-levelSlack {
		return refuse(refusedRequest, "node %q knows format levels up to %d, and the pool is at level %d: upgrade that node", p.Name, p.Level, s.Level)
	}
	if s.Members[id].Profile.Name == p.Name {
		return nil
	}
	for _, other := range s.Members {
		if other.Profile.Name == p.Name {
			return refuse(refusedRequest, "the name %q is taken by another node of the pool: choose another name, or remove that node first", p.Name)
		}
	}
	return nil
}
