// Package telemetry gives a replica Prometheus metrics and OpenTelemetry traces.
// Every label and attribute is a word from emas's own code, never a caller's text.
package telemetry

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/emas/emas/internal/audit"
)

// Metrics are those of one replica.
type Metrics struct {
	registry *prometheus.Registry
	make     promauto.Factory

	requests, events, refusals, shed, chores *prometheus.CounterVec
	durations, commits                       *prometheus.HistogramVec
	losses                                   prometheus.Counter
	guards                                   prometheus.Gauge
}

var buckets = []float64{0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10}

// NewMetrics returns metrics that are all at zero.
func NewMetrics() *Metrics {
	m := &Metrics{registry: prometheus.NewRegistry()}
	m.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	m.make = promauto.With(m.registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return m.make.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	histogram := func(name, help string, labels ...string) *prometheus.HistogramVec {
		return m.make.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, labels)
	}
	m.requests = counter("emas_requests_total", "Requests that were served.", "route", "status")
	m.durations = histogram("emas_request_seconds", "How long requests took, other than the feed's streams.", "route")
	m.shed = counter("emas_requests_shed_total", "Requests that were turned away, by the limit that they met.", "limit")
	m.events = counter("emas_audit_events_total", "Audit events.", "type")
	m.refusals = counter("emas_refusals_total", "Refusals that were audited, by OAuth error.", "error")
	m.commits = histogram("emas_store_commit_seconds", "How long commits took.", "kind", "result")
	m.chores = counter("emas_chore_failures_total", "Failures of background work.", "chore")
	m.losses = counter("emas_store_losses_total", "Times that Redis lost changes which this replica had seen.").WithLabelValues()
	m.guards = m.make.NewGauge(prometheus.GaugeOpts{Name: "emas_feed_streams", Help: "Open streams of the feed."})
	// Prometheus sees no increase in a series that starts at one.
	m.commits.WithLabelValues("critical", "error")
	return m
}

// Handler serves the metrics.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{DisableCompression: true, MaxRequestsInFlight: 4})
}

// Gauge adds a metric that is read at each scrape.
func (m *Metrics) Gauge(name, help string, read func() float64) {
	m.make.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, read)
}

// Event counts an audit event.
func (m *Metrics) Event(e *audit.Event) {
	m.events.WithLabelValues(e.Type).Inc()
	if e.Type == audit.Refused {
		m.refusals.WithLabelValues(string(e.Error)).Inc()
	}
}

// Shed counts a request that was turned away.
func (m *Metrics) Shed(limit string) { m.shed.WithLabelValues(limit).Inc() }

// Lost counts a loss of changes by the store.
func (m *Metrics) Lost() { m.losses.Inc() }

// ChoreFailures returns the counter of one chore.
func (m *Metrics) ChoreFailures(chore string) prometheus.Counter {
	return m.chores.WithLabelValues(chore)
}
