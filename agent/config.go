package agent

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"runtime/debug"
	"strconv"

	"github.com/muster/muster/api"
	"github.com/muster/muster/consensus"
)

// Config describes a node. The zero Config is a pool of one in the default
// places. The json tags are the keys of the agent's configuration file.
type Config struct {
	// Name is unique in the pool; the default is the host's name.
	Name string `json:"name,omitempty"`
	// DataDir defaults to /var/lib/muster for root, and to [api.UserDir] for others.
	DataDir string `json:"dataDir,omitempty"`
	// Socket defaults to [api.SystemSocket] for root, and to muster.sock in [api.UserDir] for others.
	Socket string `json:"socket,omitempty"`
	// Listen is the pool port; the default is ":7411".
	Listen string `json:"listen,omitempty"`
	// Advertise is the address at which other nodes reach the pool port.
	Advertise string `json:"advertise,omitempty"`
	// Join is a token. It has no effect once the node belongs to the token's pool.
	Join string `json:"join,omitempty"`
	// Labels are the node's. Voters are spread over the values of "zone".
	Labels api.Labels `json:"labels,omitempty"`
	// CPUs and Mem are what the node offers; the default is all that it has.
	CPUs int      `json:"cpus,omitempty"`
	Mem  api.Size `json:"mem,omitzero"`
	// ReservedCPUs lists CPUs that no task gets, as in "0-1".
	ReservedCPUs string `json:"reservedCpus,omitempty"`
	// Enforce is "auto" (the default: confine tasks as far as this host
	// allows), "required" (or refuse to start) or "none" (only book).
	Enforce string `json:"enforce,omitempty"`
	// SubmitOnly makes the node a login host: it answers commands, and takes no tasks.
	SubmitOnly bool `json:"submitOnly,omitempty"`
	// Reload, if set, gives the running node new settings. Its tasks go on, and its socket stays
	// open. If it cannot run with them, it goes back to those before. Only the first Config's Reload counts.
	Reload <-chan Config `json:"-"`
	// Logger defaults to [slog.Default].
	Logger *slog.Logger `json:"-"`
}

// complete fills in the defaults and checks the result.
func (c Config) complete() (Config, error) {
	dataDir, socket := "/var/lib/muster", api.SystemSocket
	if os.Geteuid() != 0 {
		dataDir, socket = api.UserDir(), filepath.Join(api.UserDir(), "muster.sock")
	}
	var err error
	if c.Name == "" {
		if c.Name, err = os.Hostname(); err != nil {
			return c, fmt.Errorf("cannot read the host's name (%w): give --name", err)
		}
	}
	// Tasks get the socket's path, and run in other folders.
	if c.Socket, err = filepath.Abs(cmp.Or(c.Socket, socket)); err != nil {
		return c, err
	}
	if c.DataDir, err = filepath.Abs(cmp.Or(c.DataDir, dataDir)); err != nil {
		return c, err
	}
	c.Listen = cmp.Or(c.Listen, ":7411")
	c.Logger = cmp.Or(c.Logger, slog.Default())
	switch c.Enforce = cmp.Or(c.Enforce, "auto"); {
	case c.Enforce != "auto" && c.Enforce != "required" && c.Enforce != "none":
		return c, fmt.Errorf("enforce is %q; it must be auto, required or none", c.Enforce)
	case c.CPUs < 0:
		return c, fmt.Errorf("cpus is %d; it must be at least 1", c.CPUs)
	case c.SubmitOnly && (c.CPUs != 0 || c.Mem != 0 || c.ReservedCPUs != ""):
		return c, errors.New("a submit-only node offers nothing, so cpus, mem and reservedCpus mean nothing on it: leave them out")
	case c.Mem != 0 && c.Mem < api.MiB:
		return c, fmt.Errorf("mem is %d bytes: give a unit, such as 64G", int64(c.Mem))
	}
	if _, port, err := net.SplitHostPort(c.Listen); err != nil || !isPort(port) {
		return c, fmt.Errorf("listen is %q; it must be an address and a port, such as :7411 or 10.0.0.5:7411", c.Listen)
	}
	if c.Join != "" {
		if _, err := consensus.TokenPool(c.Join); err != nil {
			return c, err
		}
	}
	return c, (&api.Node{Name: c.Name, Labels: c.Labels}).Validate()
}

func isPort(text string) bool {
	_, err := strconv.ParseUint(text, 10, 16)
	return err == nil
}

// Check reports what would keep a node from starting on this host, as far as that can be told beside a running one.
func (c Config) Check() error {
	c, err := c.complete()
	if err == nil {
		_, err = describeHost(c)
	}
	pool, _ := c.pool()
	return cmp.Or(err, pool.CheckAddresses())
}

// version is set by the linker in a build from the Makefile.
var version string

// Version is the version of this binary.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); version == "" && ok {
		return info.Main.Version
	}
	return version
}
