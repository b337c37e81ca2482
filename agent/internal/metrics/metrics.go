// Package metrics tells Prometheus of a node, and on the leader of the pool. It keeps
// nothing between scrapes, so the series of whatever has been deleted go with it.
// docs/monitoring.md lists every metric, and their names and labels are promised for good.
package metrics

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/muster/muster/agent/internal/leader"
	"github.com/muster/muster/internal/state"
)

const namespace = "muster"

const (
	// maxScrapes is how many are answered at once, since anybody may ask. Further ones get 503.
	maxScrapes = 4
	// leaderWait is how long a scrape waits for the pool's figures before it goes without.
	leaderWait = 5 * time.Second
	// scrapeLimit is when a reader that does not read loses its place.
	scrapeLimit = 30 * time.Second
)

// Source is the agent, as a scrape sees it.
type Source struct {
	Node func() Node
	// Pool returns nil unless this node leads.
	Pool func(context.Context) *leader.Figures
}

// Metrics serves /metrics.
type Metrics struct{ handler http.Handler }

// New prepares to serve. It measures nothing until it is asked.
func New(source Source, log *slog.Logger) *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(newCollector(source), newProcessCollector())
	return &Metrics{promhttp.HandlerFor(registry, promhttp.HandlerOpts{
		MaxRequestsInFlight: maxScrapes, ErrorHandling: promhttp.ContinueOnError, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug),
	})}
}

func newProcessCollector() prometheus.Collector {
	return collectors.NewProcessCollector(collectors.ProcessCollectorOpts{Namespace: namespace})
}

func (m *Metrics) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(scrapeLimit)) // it fails only if the reader has left
	m.handler.ServeHTTP(w, r)
}

type collector struct {
	Source
	node []metric[*node]
	pool []metric[*pool]
}

func newCollector(source Source) *collector {
	c := &collector{Source: source, node: nodeMetrics()}
	for _, metrics := range [][]metric[*pool]{poolMetrics(), queueMetrics(), workflowMetrics(), serviceMetrics()} {
		c.pool = append(c.pool, metrics...)
	}
	return c
}

func (c *collector) Describe(descs chan<- *prometheus.Desc) {
	describe(c.node, descs)
	describe(c.pool, descs)
}

func (c *collector) Collect(series chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), leaderWait)
	defer cancel()
	figures := c.Pool(ctx)
	collect(c.node, lookAtNode(c.Node(), figures != nil), series)
	if figures != nil {
		collect(c.pool, lookAtPool(figures, max(state.At(time.Now()), figures.State.Now)), series)
	}
}
