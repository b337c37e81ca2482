// Package metrics tells Prometheus of a node, and on the leader of the pool.
package metrics

import "net/http"

// Metrics serves /metrics.
type Metrics struct{}

func (m *Metrics) ServeHTTP(http.ResponseWriter, *http.Request) {}
