package server

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

const (
	// remoteHeader marks a request for the targets that came from another host than that of the node which forwards it.
	remoteHeader = "Muster-Remote"
	// maxDiscoveries is how many requests for the targets a port serves at once, since anybody may ask.
	maxDiscoveries = 4
	// discoveryLimit is when a reader that does not read loses its place.
	discoveryLimit = 30 * time.Second
)

// discoveries counts those that this process is answering.
var discoveries atomic.Int32

func serveHealth(health func() error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if err := health(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
}

// serveTargets asks the leader as nobody, with a request of its own: nothing that came in on the port goes further.
func (s *Server) serveTargets(w http.ResponseWriter, r *http.Request) {
	defer discoveries.Add(-1)
	if discoveries.Add(1) > maxDiscoveries {
		writeError(w, api.Unavailable.Errorf("this node is answering %d requests for its targets, which is the limit", maxDiscoveries))
		return
	}
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(discoveryLimit)) // it fails only if the reader has left
	nobody := caller{Name: "nobody", UID: 65534, Unlisted: true}
	ask, err := http.NewRequestWithContext(withOrigin(r.Context(), origin{caller: nobody}), http.MethodGet, "/v1/targets", nil)
	if err != nil {
		writeError(w, err)
		return
	}
	if !fromThisHost(r) {
		ask.Header.Set(remoteHeader, "true")
	}
	s.toLeader(w, ask)
}

// fromThisHost relies on the kernel, which gives a connection to one of its own addresses that address as its source.
func fromThisHost(r *http.Request) bool {
	from, _ := netip.ParseAddrPort(r.RemoteAddr)
	to, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	return from.Addr().IsLoopback() || from.Addr() == to.AddrPort().Addr().Unmap()
}

// target is one node in the form of Prometheus's HTTP service discovery.
type target struct {
	Targets []string          `json:"targets"`
	Labels  map[string]string `json:"labels"`
}

func listTargets(c *call) error {
	if err := c.query.finish(); err != nil {
		return err
	}
	view := c.leader.Store.View()
	var beside string
	if asked := view.Node(state.NodeID(c.node)); asked != nil && c.r.Header.Get(remoteHeader) == "" {
		beside = asked.Address
	}
	return reply(c, targets(slices.Collect(view.Nodes()), beside))
}

// targets lists the nodes that can be scraped from beside an advertised host or, for "", from any host.
func targets(nodes []*state.Node, beside string) []target {
	slices.SortFunc(nodes, func(a, b *state.Node) int { return cmp.Compare(a.Name, b.Name) })
	list := []target{}
	for _, n := range nodes {
		bound, err := netip.ParseAddrPort(n.HTTP)
		if err != nil {
			continue // it has no port
		}
		host := bound.Addr().String()
		if bound.Addr().IsUnspecified() {
			host = n.Address
		}
		// From another host, that address would be some other process's.
		sameHost := beside != "" && (n.Address == beside || isLoopback(n.Address) && isLoopback(beside))
		if host != "" && (sameHost || !isLoopback(host)) {
			list = append(list, target{[]string{net.JoinHostPort(host, strconv.Itoa(int(bound.Port())))}, targetLabels(n)})
		}
	}
	return list
}

func isLoopback(host string) bool {
	ip, _ := netip.ParseAddr(host)
	return ip.IsLoopback() || ip.IsUnspecified() || strings.EqualFold(host, "localhost")
}

func targetLabels(n *state.Node) map[string]string {
	labels := map[string]string{"node": n.Name}
	// In order, so that the same one always wins where two keys come out alike.
	for _, key := range slices.Sorted(maps.Keys(n.Labels)) {
		labels["__meta_muster_label_"+strings.Map(inLabelName, key)] = n.Labels[key]
	}
	return labels
}

func inLabelName(r rune) rune {
	if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
		return r
	}
	return '_'
}
