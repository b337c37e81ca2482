package agent

import "github.com/muster/muster/agent/internal/metrics"

func (a *agent) newMeters() *metrics.Metrics { return &metrics.Metrics{} }

func (a *agent) health() error { return nil }
