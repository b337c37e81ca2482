package server

import (
	"context"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/muster/muster/agent/internal/dashboard"
	"github.com/muster/muster/api"
)

// pageRoutes are all that a link can reach of the pool. The leader answers them, and they
// are no part of the API. None may change anything, or answer with an environment.
func pageRoutes() []route {
	p := new(pages)
	// How long one answer serves all open pages: the longer, if it takes the leader's loop or a node.
	const brief, long = time.Second, 4 * time.Second
	return []route{
		{"GET /page/pool", anyone, p.shared(brief, mapPool)},
		{"GET /page/nodes/{name}", anyone, p.shared(brief, p.showNode)},
		{"GET /page/jobs", anyone, p.shared(0, p.listJobs)}, // its index is kept instead
		{"GET /page/jobs/{job}", anyone, p.showJob},
		{"GET /page/jobs/{job}/script", owners, showScript},
		{"GET /page/jobs/{job}/tasks", anyone, p.shared(brief, showTasks)},
		{"GET /page/jobs/{job}/tasks/{index}/tail", owners, showTail},
		{"GET /page/jobs/{job}/tasks/{index}/trace", anyone, p.shared(long, getTrace)},
		{"GET /page/queues", anyone, p.shared(long, listQueues)},
		{"GET /page/why/queues/{name...}", anyone, p.shared(long, whyQueue)},
		{"GET /page/reservations", anyone, p.shared(long, listReservations)},
		{"GET /page/services", anyone, p.shared(long, showServices)},
		{"GET /page/workflows", anyone, p.shared(brief, showWorkflows)},
		{"GET /page/workflows/{workflow}", anyone, p.shared(brief, showWorkflow)},
		{"GET /page/instances/{workflow}/{planned}", anyone, p.shared(brief, getInstance)},
		{"GET /page/instances/{workflow}/{planned}/why", anyone, p.shared(long, whyInstance)},
		{"GET /page/events", anyone, p.shared(brief, listEvents)},
	}
}

// page serves the web page's files to anybody, and its data to the holders of links.
func (s *Server) page(links *links) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		if _, valid := links.find(query.Get("token"), time.Now()); query.Has("token") && !valid {
			dashboard.Refuse(w)
		} else { // a tab that reloads has put its token away
			dashboard.ServePage(w)
		}
	})
	mux.HandleFunc("GET /static/", dashboard.ServeFile)
	mux.Handle("GET /page/link", links.admit(s.describeLink))
	for _, r := range pageRoutes() {
		mux.Handle(r.pattern, links.admit(s.readAs))
	}
	return dashboard.Protect(mux)
}

func (l *links) admit(serve func(http.ResponseWriter, *http.Request, link)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		token, _ := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
		if held, valid := l.find(token, time.Now()); valid {
			serve(w, r, held)
			return
		}
		// The page tells this from the 403 of a route that the link's user may not call.
		w.Header().Set("WWW-Authenticate", "Bearer")
		http.Error(w, "the link has expired or is wrong: muster dashboard prints a new one", http.StatusUnauthorized)
	}
}

// readAs passes on nothing of the browser's request but what it asks for.
func (s *Server) readAs(w http.ResponseWriter, r *http.Request, held link) {
	ctx, cancel := context.WithDeadline(r.Context(), held.expires)
	defer cancel()
	read := reading(ctx, held.caller, r.URL)
	read.Header.Set("Accept-Encoding", r.Header.Get("Accept-Encoding"))
	s.toLeader(w, read)
}

func reading(ctx context.Context, who caller, target *url.URL) *http.Request {
	r := &http.Request{Method: http.MethodGet, URL: target, Header: http.Header{}, Body: http.NoBody}
	return r.WithContext(withOrigin(ctx, origin{caller: who}))
}

type linkInfo struct {
	api.Agent
	User    string    `json:"user"`
	Expires time.Time `json:"expires"`
	// Now lets the page go by the pool's clock, not the browser's.
	Now time.Time `json:"now"`
}

func (s *Server) describeLink(w http.ResponseWriter, _ *http.Request, held link) {
	if err := reply(&call{w: w}, linkInfo{s.agent.Describe(), held.caller.Name, held.expires, time.Now()}); err != nil {
		writeError(w, err)
	}
}
