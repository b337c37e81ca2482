package consensus

import (
	"fmt"
	"math"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"
)

// listen opens the pool port. For port 0 it prefers the last one, which is where the pool expects this node.
func listen(addr string, lastPort int) (net.Listener, error) {
	if host, port, err := net.SplitHostPort(addr); err == nil && port == "0" && lastPort != 0 {
		if l, err := net.Listen("tcp", net.JoinHostPort(host, strconv.Itoa(lastPort))); err == nil {
			return l, nil
		}
	}
	l, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("open the pool port: %w: choose another address to listen on", err)
	}
	return l, nil
}

// advertised works out Config.Advertise for a node that listens on bound.
func advertised(advertise, bound string) (string, error) {
	host, port, err := net.SplitHostPort(bound)
	if err != nil {
		return "", fmt.Errorf("cannot listen on %q: write it as host:port", bound)
	}
	if advertise == "" {
		if isWildcard(host) {
			host = defaultHost()
		}
		return net.JoinHostPort(host, port), nil
	}
	host, badPort := strings.Trim(advertise, "[]"), false
	if h, p, err := net.SplitHostPort(advertise); err == nil {
		number, err := strconv.ParseUint(p, 10, 16)
		host, port, badPort = h, p, err != nil || number == 0
	}
	if badPort || isWildcard(host) || !isHost(host) {
		return "", fmt.Errorf("cannot advertise %q: give a host or host:port that other nodes can reach", advertise)
	}
	return net.JoinHostPort(host, port), nil
}

// isHost reports whether host is an address, or could be a name.
func isHost(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil || strings.Trim(strings.ToLower(host), "abcdefghijklmnopqrstuvwxyz0123456789.-_") == ""
}

func isWildcard(host string) bool {
	return host == "" || net.ParseIP(host).IsUnspecified()
}

// routeTable says where the columns of one of the kernel's route listings are.
type routeTable struct {
	path                 string
	ipv4                 bool
	device, mask, metric int
	metricBase           int
}

var routeTables = []routeTable{
	{path: "/proc/net/route", ipv4: true, device: 0, mask: 7, metric: 6, metricBase: 10},
	{path: "/proc/net/ipv6_route", device: 9, mask: 1, metric: 5, metricBase: 16},
}

// defaultDevice names the interface of the cheapest default route in a listing.
func (t routeTable) defaultDevice(listing string) string {
	device, best := "", uint64(math.MaxUint64)
	for line := range strings.Lines(listing) {
		f := strings.Fields(line)
		// The kernel lists unreachable routes as going through loopback, or through "*".
		if len(f) < 10 || strings.Trim(f[t.mask], "0") != "" || f[t.device] == "lo" || f[t.device] == "*" {
			continue
		}
		if metric, err := strconv.ParseUint(f[t.metric], t.metricBase, 32); err == nil && metric < best {
			device, best = f[t.device], metric
		}
	}
	return device
}

// defaultHost is this host's address on its default route, or loopback if it has none.
func defaultHost() string {
	for _, t := range routeTables {
		listing, _ := os.ReadFile(t.path) // no table, no route
		device, err := net.InterfaceByName(t.defaultDevice(string(listing)))
		if err != nil {
			continue
		}
		addrs, _ := device.Addrs()
		for _, a := range addrs {
			if n, ok := a.(*net.IPNet); ok && n.IP.IsGlobalUnicast() && (n.IP.To4() != nil) == t.ipv4 {
				return n.IP.String()
			}
		}
	}
	return "127.0.0.1"
}
