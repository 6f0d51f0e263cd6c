package telemetry

import (
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/emas/emas/proto/emas/feed/v1/feedv1connect"
)

// A reply notes the status that passes through it.
type reply struct {
	http.ResponseWriter
	status int
}

func (r *reply) WriteHeader(status int) {
	r.status = status
	r.ResponseWriter.WriteHeader(status)
}

// Flush is here because Connect looks for it by type.
func (r *reply) Flush() { _ = http.NewResponseController(r.ResponseWriter).Flush() }

func (r *reply) Unwrap() http.ResponseWriter { return r.ResponseWriter }

type outcome struct {
	route  string
	status int
}

type series struct {
	count    prometheus.Counter
	duration prometheus.Observer
}

// Observe measures and traces the requests to a mux. Its patterns name them, so
// no part of a URL is recorded. traces may be nil.
func (m *Metrics) Observe(mux *http.ServeMux, traces *Traces) http.Handler {
	var known sync.Map // finding a series by its labels costs more than all the rest
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == feedv1connect.FeedServiceWatchProcedure {
			m.guards.Inc()
			defer m.guards.Dec()
			mux.ServeHTTP(w, r)
			return
		}
		began, answer := time.Now(), &reply{w, http.StatusOK}
		if traces != nil {
			r = traces.begin(r)
		}
		mux.ServeHTTP(answer, r)
		o := outcome{r.Pattern, answer.status}
		if o.route == "" || r.Method == http.MethodConnect { // whose pattern can be the caller's path
			o.route = "other"
		}
		found, ok := known.Load(o)
		if !ok {
			found = series{m.requests.WithLabelValues(o.route, strconv.Itoa(o.status)), m.durations.WithLabelValues(o.route)}
			known.Store(o, found)
		}
		found.(series).count.Inc()
		found.(series).duration.Observe(time.Since(began).Seconds())
		if traces != nil {
			end(r, o)
		}
	})
}
