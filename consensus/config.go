package consensus

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"
)

// StateMachine is the application's replicated state. Its methods are called one at a time, and only on nodes that
// hold the log.
type StateMachine interface {
	// Apply takes a committed entry. An error means that the entry cannot be understood: the node stops and applies
	// nothing more.
	Apply(data []byte) error
	// Snapshot captures the state cheaply. The result is written later, while Apply goes on.
	Snapshot() io.WriterTo
	// Restore replaces the state with what a snapshot wrote.
	Restore(r io.Reader) error
}

// Config describes one node.
type Config struct {
	// Dir is a folder for this package alone.
	Dir string
	// Name is the node's name, unique in the pool.
	Name string
	// Zone is the node's failure domain, if known. Voters are spread over zones.
	Zone string
	// Listen is the pool port, as host:port. Port 0 picks a free one, and the same one at the next start if it can.
	// A worker listens on nothing.
	Listen string
	// Advertise is where others reach this node. A host alone gets the listener's port. If empty it is the listener's
	// address, with a wildcard replaced by this host's address on its default route, or else by loopback.
	Advertise string
	// UID is the user that the agent runs as.
	UID int
	// Level is the highest format level that this binary knows. A member may be one level behind the pool, and is then
	// not chosen to hold the log.
	Level int
	// Machine is the state to replicate. Join does not use it.
	Machine StateMachine
	// Logger takes this package's messages and Raft's. Nil discards them.
	Logger *slog.Logger

	// For tests: how long the certificates last that this node issues, and a network that can be cut.
	certLife time.Duration
	dial     dialer
}

var errNoMachine = errors.New("the node has no state to replicate: set Machine")

func (c Config) certLifetime() time.Duration { return cmp.Or(c.certLife, certLife) }

func (c Config) validate() error {
	if c.Dir == "" {
		return errors.New("the node has no data directory: set Dir")
	}
	if c.Level < 1 {
		return fmt.Errorf("format level %d does not exist: levels start at 1", c.Level)
	}
	return c.profile("").validate()
}

func (c Config) profile(addr string) profile {
	return profile{Name: c.Name, Addr: addr, Zone: c.Zone, Level: c.Level}
}

// CheckAddresses reports whether Listen and Advertise are written as they must be.
func (c Config) CheckAddresses() error {
	_, err := advertised(c.Advertise, c.Listen)
	return err
}
