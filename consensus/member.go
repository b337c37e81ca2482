package consensus

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"slices"
)

// Member is a node of the pool.
type Member struct {
	// ID is random, and dies with the node's data directory.
	ID   string
	Name string
	// Addr is the advertised host:port. It is empty until the member has connected once.
	Addr string
	Zone string
	// Worker is set for a node that joined with a worker token.
	Worker bool
	// Users are those for whom a worker may speak, from its token.
	Users []string
	Voter bool
	// Level is the highest format level that the member's binary knows.
	Level int
}

// profile is what a member says of itself, and may change.
type profile struct {
	Name  string `cbor:"1,keyasint"`
	Addr  string `cbor:"2,keyasint,omitempty"`
	Zone  string `cbor:"3,keyasint,omitempty"`
	Level int    `cbor:"4,keyasint"`
}

// maxWord is room for any DNS name with a port.
const maxWord = 260

func (p profile) validate() error {
	if p.Name == "" {
		return refuse(refusedRequest, "the node has no name: give it one")
	}
	for _, word := range []string{p.Name, p.Addr, p.Zone} {
		if len(word) > maxWord {
			return refuse(refusedRequest, "%.20q... is too long for a node's name, address or zone: use at most %d bytes", word, maxWord)
		}
	}
	return nil
}

// rights are what a token gives to those who join with it.
type rights struct {
	Worker bool     `cbor:"1,keyasint,omitempty"`
	Users  []string `cbor:"2,keyasint,omitempty"`
}

func (r rights) equal(o rights) bool {
	return r.Worker == o.Worker && slices.Equal(r.Users, o.Users)
}

// record is a member as the pool knows it.
type record struct {
	ID      string            `cbor:"1,keyasint"`
	Key     ed25519.PublicKey `cbor:"2,keyasint,omitempty"`
	Profile profile           `cbor:"3,keyasint"`
	Rights  rights            `cbor:"4,keyasint"`
}

func (r record) member(voter bool) Member {
	return Member{
		ID: r.ID, Name: r.Profile.Name, Addr: r.Profile.Addr, Zone: r.Profile.Zone,
		Worker: r.Rights.Worker, Users: slices.Clone(r.Rights.Users), Voter: voter, Level: r.Profile.Level,
	}
}

const idBytes = 8

// newID makes the id of a node or a pool.
func newID() string {
	return hex.EncodeToString(randomBytes(idBytes))
}

// checkID matters because ids come from the network and end up in paths and Raft addresses.
func checkID(id string) error {
	if b, err := hex.DecodeString(id); err != nil || len(b) != idBytes {
		return fmt.Errorf("%.40q is not an id of %d hex digits", id, 2*idBytes)
	}
	return nil
}

func randomBytes(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.Read(b) // never fails
	return b
}
