package consensus

import (
	"fmt"
	"io"
	"time"
)

// The protocols of the pool port, told apart by ALPN.
const (
	protoRaft  = "muster-raft/1"
	protoLink  = "muster-link/1"
	protoJoin  = "muster-join/1"
	protoCall  = "muster-call/1"
	protoRenew = "muster-renew/1"
)

const (
	// silenceLimit is how long a peer may say nothing, during a handshake or on a link.
	silenceLimit = 5 * time.Second
	// beatInterval is how often a peer that has nothing to say shows that it lives.
	beatInterval = 1500 * time.Millisecond

	// maxRequest bounds what a server reads, maxAnswer what a client reads from a verified full member.
	maxRequest  = 4 << 10
	maxAnswer   = 64 << 20
	maxStanding = 16 << 10
)

// hello opens a link. The server sends answers for as long as it does not lead, and a last one once it does. A client
// asks all voters at once, so it confirms the one offer that it takes; the connection then turns to yamux, and the
// leader opens the first stream, for news.
type hello struct {
	Version int     `cbor:"1,keyasint"`
	Profile profile `cbor:"2,keyasint"`
	// Epoch is the client's, and Try where it looks for that epoch's leader.
	Epoch uint64   `cbor:"3,keyasint"`
	Try   []string `cbor:"4,keyasint,omitempty"`
}

type confirmation struct {
	Version int `cbor:"1,keyasint"`
	// Removed is how many of this epoch's removed ids the client has.
	Removed uint32 `cbor:"2,keyasint,omitempty"`
}

// joinRequest gets one answer.
type joinRequest struct {
	Version int    `cbor:"1,keyasint"`
	Secret  []byte `cbor:"2,keyasint"`
	UID     int    `cbor:"3,keyasint"`
	// Applicant's rights are ignored: they come from the token.
	Applicant record `cbor:"4,keyasint"`
}

// renewal gets one answer, whose Grant has only a certificate.
type renewal struct {
	Version int    `cbor:"1,keyasint"`
	Name    string `cbor:"2,keyasint"`
}

// answer has Try and an epoch from a node that does not lead. The leader sets Reign, and one of Refusal, Leader and Grant.
type answer struct {
	Version int      `cbor:"1,keyasint"`
	Try     []string `cbor:"2,keyasint,omitempty"`
	Reign   reign    `cbor:"3,keyasint"`
	Refusal *refusal `cbor:"4,keyasint,omitempty"`
	Leader  *profile `cbor:"5,keyasint,omitempty"`
	Grant   *grant   `cbor:"6,keyasint,omitempty"`
}

func (a answer) writeTo(w io.Writer) error {
	a.Version = formatVersion
	return writeFrame(w, a)
}

// grant is what a new member receives.
type grant struct {
	Cert   []byte `cbor:"1,keyasint"`
	Rights rights `cbor:"2,keyasint"`
	News   news   `cbor:"3,keyasint"`
}

// news is what the leader keeps every member informed of.
type news struct {
	Version int     `cbor:"1,keyasint"`
	Voters  []voter `cbor:"2,keyasint"`
	// Removed continues the list of former full members, of which the receiver already has the first Skipped.
	Skipped uint32   `cbor:"3,keyasint,omitempty"`
	Removed []string `cbor:"4,keyasint,omitempty"`
	// Names are the voters', by id.
	Names map[string]string `cbor:"5,keyasint,omitempty"`
	// AsOf is an index of the log at which these were the voters.
	AsOf uint64 `cbor:"6,keyasint,omitempty"`
}

type refusalCode int

const (
	refusedRequest refusalCode = iota + 1 // the reason says it all
	refusedToken
	refusedRemoved
	refusedUnknown // the node joined after the backup that the pool was restored from
)

// refusal is a no that asking again will not change.
type refusal struct {
	Code   refusalCode `cbor:"1,keyasint"`
	Reason string      `cbor:"2,keyasint"`
}

func refuse(code refusalCode, format string, args ...any) *refusal {
	return &refusal{code, fmt.Sprintf(format, args...)}
}

func (r *refusal) Error() string { return r.Reason }
