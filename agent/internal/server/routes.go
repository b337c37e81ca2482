package server

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/muster/muster/agent/internal/leader"
	"github.com/muster/muster/api"
)

// access is who may call a route.
type access int

const (
	// anyone includes those for whom a worker may not speak.
	anyone access = iota
	// users are all whom the pool can name. Each acts only on their own jobs, unless an admin.
	users
	// owners are admins, and the owner of the job, the service or the workflow in the path.
	owners
	admins
)

type route struct {
	pattern string
	access  access
	handle  func(*call) error
}

// poolRoutes are answered by the leader.
func poolRoutes() []route {
	return []route{
		{"GET /v1/jobs", anyone, listJobs},
		{"POST /v1/jobs", users, submitJob},
		{"GET /v1/jobs/{job}", anyone, getJob},
		{"PUT /v1/jobs/{job}", owners, replaceJob},
		{"GET /v1/jobs/{job}/wait", anyone, waitJob},
		{"GET /v1/jobs/{job}/why", anyone, whyJob},
		{"GET /v1/jobs/{job}/tasks", anyone, listTasks},
		{"GET /v1/jobs/{job}/tasks/{index}/why", anyone, whyTask},
		{"GET /v1/jobs/{job}/tasks/{index}/trace", anyone, getTrace},
		{"GET /v1/jobs/{job}/tasks/{index}/output", owners, readOutput},
		{"POST /v1/jobs/{job}/tasks/{index}/input", owners, sendInput},
		{"POST /v1/jobs/{job}/tasks/{index}/exec", owners, execInTask},
		{"POST /v1/actions/{verb}", users, act},
		{"POST /v1/apply", users, applyObjects}, // any kind but Job, Service, Workflow and Document is for admins
		{"GET /v1/services", anyone, listServices},
		{"GET /v1/services/{service}", anyone, getService},
		{"DELETE /v1/services/{service}", owners, deleteService},
		{"POST /v1/services/{service}/scale", owners, scaleService},
		{"GET /v1/services/{service}/why", anyone, whyService},
		{"GET /v1/services/{service}/tasks", anyone, listReplicas},
		{"POST /v1/services/{service}/tasks/{index}/rank", owners, rankReplica},
		{"GET /v1/workflows", anyone, listWorkflows},
		{"GET /v1/workflows/{workflow}", anyone, getWorkflow},
		{"DELETE /v1/workflows/{workflow}", owners, deleteWorkflow},
		{"POST /v1/workflows/{workflow}/{verb}", owners, steerWorkflow},
		{"POST /v1/workflows/{workflow}/trigger", owners, triggerWorkflow},
		{"POST /v1/workflows/{workflow}/backfill", owners, backfillWorkflow},
		{"GET /v1/instances", anyone, listInstances},
		{"GET /v1/instances/{workflow}/{planned}", anyone, getInstance},
		{"GET /v1/instances/{workflow}/{planned}/why", anyone, whyInstance},
		{"POST /v1/instances/{workflow}/{planned}/{verb}", owners, actOnInstance},
		{"GET /v1/balancers", anyone, listBalancers},
		{"GET /v1/balancers/{name}", anyone, getBalancer},
		{"DELETE /v1/balancers/{name}", admins, deleteBalancer},
		{"GET /v1/documents", anyone, listDocuments},
		{"DELETE /v1/documents/{name...}", users, deleteDocument},
		{"GET /v1/policy", anyone, getPolicy},
		{"GET /v1/queues", anyone, listQueues},
		// A queue's name has slashes, so it comes last in every path.
		{"GET /v1/queues/{name...}", anyone, getQueue},
		{"DELETE /v1/queues/{name...}", admins, deleteQueue},
		{"GET /v1/why/queues/{name...}", anyone, whyQueue},
		{"POST /v1/open/queues/{name...}", admins, openQueue},
		{"POST /v1/close/queues/{name...}", admins, closeQueue},
		{"GET /v1/reservations", anyone, listReservations},
		{"GET /v1/reservations/{name}", anyone, getReservation},
		{"DELETE /v1/reservations/{name}", admins, deleteReservation},
		{"GET /v1/events", anyone, listEvents},
		{"GET /v1/usage", anyone, getUsage},
		{"GET /v1/top", anyone, getTop},
		{"GET /v1/targets", anyone, listTargets},
		{"GET /v1/nodes", anyone, listNodes},
		{"GET /v1/nodes/{name}", anyone, getNode},
		{"DELETE /v1/nodes/{name}", admins, removeNode},
		{"POST /v1/nodes/{name}/drain", admins, drainNode},
		{"POST /v1/nodes/{name}/undrain", admins, undrainNode},
		{"POST /v1/nodes/{name}/labels", admins, labelNode},
		{"GET /v1/doctor", anyone, examinePool},
		{"POST /v1/tokens", admins, makeToken},
		{"GET /v1/backup", admins, sendBackup},
	}
}

// restorePath is the one route whose body may be of any size.
const restorePath = "/v1/restore"

// localRoutes are answered by the agent that owns the socket.
func (s *Server) localRoutes() []route {
	return []route{
		{"GET /v1/agent", anyone, s.describeAgent},
		{"GET /v1/agent/replica", admins, s.describeReplica},
		{"GET /v1/agent/doctor", anyone, s.examineHost},
		{"POST /v1/agent/dashboard", users, s.makeLink},
		{"POST /v1/join", admins, s.join},
		{"POST " + restorePath, admins, s.restore},
		{"POST /v1/recover", admins, s.recover},
	}
}

// origin is what is known of a request before it is read. It travels in the request's context.
type origin struct {
	caller caller
	// node is the id of the node whose socket the request came in on.
	node   string
	leader *leader.Leader
}

type originKey struct{}

func withOrigin(ctx context.Context, o origin) context.Context {
	return context.WithValue(ctx, originKey{}, o)
}

func originOf(r *http.Request) origin {
	o, _ := r.Context().Value(originKey{}).(origin)
	return o
}

func newMux(routes []route, rest http.HandlerFunc) *http.ServeMux {
	mux := http.NewServeMux()
	for _, r := range routes {
		mux.Handle(r.pattern, r)
	}
	mux.Handle("/", rest)
	return mux
}

func noRoute(w http.ResponseWriter, r *http.Request) {
	writeError(w, api.NotFound.Errorf("there is no route %s %q", r.Method, r.URL.Path))
}

func (rt route) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	c := &call{origin: originOf(r), ctx: ctx, w: w, r: r, query: query{values: r.URL.Query()}}
	if c.leader != nil {
		defer context.AfterFunc(c.leader.Pool.Context(), cancel)()
	}
	if err := rt.serve(c); err != nil {
		writeError(w, err)
	}
}

func (rt route) serve(c *call) error {
	// A deposed leader must not answer from its old state. Changes find out when they commit.
	if c.leader != nil && (c.r.Method == http.MethodGet || rt.access == owners) && c.leader.Pool.Verify() != nil {
		return leader.ErrOver
	}
	if err := c.authorize(rt.access); err != nil {
		return err
	}
	return rt.handle(c)
}

func (c *call) authorize(needed access) error {
	switch {
	case needed == anyone || c.caller.Admin:
		return nil
	case needed == admins:
		return c.caller.needAdmin("do this")
	case c.caller.Unlisted:
		return api.Forbidden.Errorf("this node is a worker, and its token does not let it speak for %s: use a full member's socket", c.caller.Name)
	case needed == owners && c.r.PathValue("service")+c.r.PathValue("workflow") != "":
		// changeService and the editor check, in their turn: these can change hands, and a request that is repeated may find them gone.
	case needed == owners:
		_, j, err := c.job()
		if err != nil {
			return err
		}
		return c.caller.needOwner(j)
	}
	return nil
}

var statuses = map[api.ErrorCode]int{
	api.Invalid: http.StatusBadRequest, api.Forbidden: http.StatusForbidden, api.NotFound: http.StatusNotFound, api.Conflict: http.StatusConflict,
	api.TooLarge: http.StatusRequestEntityTooLarge, api.Unavailable: http.StatusServiceUnavailable,
}

func writeError(w http.ResponseWriter, err error) {
	failure := &api.Error{Code: api.Internal, Message: err.Error()}
	if e, ok := errors.AsType[*api.Error](err); ok {
		failure.Code, failure.Object = e.Code, e.Object
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(cmp.Or(statuses[failure.Code], http.StatusInternalServerError))
	_ = json.NewEncoder(w).Encode(failure) // a caller who has left needs no answer
}
