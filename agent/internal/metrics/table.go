package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/muster/muster/agent/internal/leader"
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// A metric is a name, and how its series are read from what a scrape has seen.
type metric[Seen any] struct {
	family
	read func(Seen, writer)
}

type family struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

type labels = []string

func gauge(name string, by labels, help string) family {
	return family{prometheus.NewDesc(namespace+"_"+name, help, by, nil), prometheus.GaugeValue}
}

func counter(name string, by labels, help string) family {
	return family{gauge(name, by, help).desc, prometheus.CounterValue}
}

func histogram(name string, by labels, help string) family {
	return family{desc: gauge(name, by, help).desc}
}

func describe[Seen any](metrics []metric[Seen], descs chan<- *prometheus.Desc) {
	for _, m := range metrics {
		descs <- m.desc
	}
}

func collect[Seen any](metrics []metric[Seen], seen Seen, series chan<- prometheus.Metric) {
	for _, m := range metrics {
		m.read(seen, writer{m.family, series})
	}
}

// A writer takes the series of one metric.
type writer struct {
	family
	series chan<- prometheus.Metric
}

func (w writer) send(m prometheus.Metric, err error) {
	if err != nil {
		m = prometheus.NewInvalidMetric(w.desc, err)
	}
	w.series <- m
}

func (w writer) put(value float64, by ...string) {
	w.send(prometheus.NewConstMetric(w.desc, w.kind, value, by...))
}

func (w writer) flag(set bool, by ...string) {
	if set {
		w.put(1, by...)
	} else {
		w.put(0, by...)
	}
}

// amount writes CPUs, bytes or GPUs, with the resource as the last label.
func (w writer) amount(r state.Resources, k state.Resource, by ...string) {
	unit := [state.Kinds]float64{state.CPUs: float64(api.CPU), state.Mem: 1, state.GPUs: float64(api.GPU)}[k]
	w.put(float64(r.Of(k))/unit, append(by, k.String())...)
}

func (w writer) amounts(r state.Resources, by ...string) {
	for k := range state.Kinds {
		w.amount(r, k, by...)
	}
}

func (w writer) histogram(h leader.Histogram, bounds *leader.Bounds, by ...string) {
	buckets, count := make(map[float64]uint64, len(bounds)), uint64(0)
	for i, bound := range bounds {
		count += h.Buckets[i]
		buckets[bound] = count
	}
	w.send(prometheus.NewConstHistogram(w.desc, count+h.Buckets[len(bounds)], h.Seconds, buckets, by...))
}
