package server

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"maps"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/muster/muster/api"
)

const (
	defaultLinkTTL = api.Duration(8 * time.Hour)
	linksPerUser   = 32
)

// A link lets its holder read the page as a caller whom the kernel has named.
type link struct {
	caller        caller
	made, expires time.Time
}

// digest stands for a token, so that the time of a look-up tells nothing of one.
type digest = [sha256.Size]byte

// links exist only in the agent's memory. The zero value has none.
type links struct {
	mu      sync.Mutex
	byToken map[digest]link
}

// add returns the token of a new link. Past the limit, it pushes out that user's oldest.
func (l *links) add(made link) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byToken == nil {
		l.byToken = map[digest]link{}
	}
	maps.DeleteFunc(l.byToken, func(_ digest, old link) bool { return !made.made.Before(old.expires) })
	var oldest digest
	own := 0
	for key, old := range l.byToken {
		if old.caller.UID == made.caller.UID {
			if own++; own == 1 || old.made.Before(l.byToken[oldest].made) {
				oldest = key
			}
		}
	}
	if own >= linksPerUser {
		delete(l.byToken, oldest)
	}
	token := rand.Text()
	l.byToken[sha256.Sum256([]byte(token))] = made
	return token
}

func (l *links) find(token string, now time.Time) (found link, valid bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	found = l.byToken[sha256.Sum256([]byte(token))]
	return found, now.Before(found.expires)
}

func (s *Server) makeLink(c *call) error {
	req, err := readBody[api.DashboardRequest](c)
	if err = cmp.Or(err, c.query.finish()); err != nil {
		return err
	} else if err := req.Validate(); err != nil {
		return api.Invalid.Errorf("%v", err)
	}
	// The socket opens a moment before the port, and both before the node looks for its leader.
	if s.port.Load() == nil {
		_, _, _ = s.awaitUplink(c.ctx)
	}
	port := s.port.Load()
	if port == nil {
		return api.Conflict.Errorf("this node has no HTTP port, since its agent runs with --http off: give it --http %s, or ask on another node", defaultPort)
	}
	host, err := s.reachable(c, port.listener.Addr().String())
	if err != nil {
		return err
	}
	now := time.Now()
	// By the wall clock, as it is printed: the monotonic one stands still while the host sleeps.
	expires := now.Add(time.Duration(cmp.Or(req.TTL, defaultLinkTTL))).Round(0)
	token := port.links.add(link{c.caller, now, expires})
	address := url.URL{Scheme: "http", Host: host, Path: "/", RawQuery: "token=" + token}
	return reply(c, api.DashboardLink{URL: address.String(), Expires: expires.UTC()})
}

// reachable gives a port that is bound to every address the host that this node advertises.
func (s *Server) reachable(c *call, bound string) (string, error) {
	host, port, err := net.SplitHostPort(bound)
	if !net.ParseIP(host).IsUnspecified() {
		return bound, err
	}
	answer := newRecording()
	s.toLeader(answer, reading(c.ctx, c.caller, &url.URL{Path: "/v1/nodes/" + s.agent.Describe().Node}))
	var self api.Node
	if answer.status != http.StatusOK || json.Unmarshal(answer.body.Bytes(), &self) != nil {
		return "", errNoLeader
	}
	host, _, err = net.SplitHostPort(self.Status.Address)
	return net.JoinHostPort(host, port), err
}
