package server

import (
	"io"
	"net"
	"net/http"
	"strings"

	"github.com/emas/emas/internal/limit"
	"github.com/emas/emas/metadata"
	"github.com/emas/emas/proto/emas/feed/v1/feedv1connect"
)

// Each lane has a gate of its own, so that a flood of token requests or
// sign-ins keeps no revocation out.
const (
	ordinaryLane    = "ordinary"
	revocationsLane = "revocations"
	signalsLane     = "signals"
	bulkLane        = "large_signals" // a few of which would fill the gate of small ones
	feedLane        = "feed"          // it has no gate, since its streams never end
)

func laneOf(path string) string {
	switch {
	case path == metadata.RevokePath:
		return revocationsLane
	case strings.HasPrefix(path, "/webhooks/"), strings.HasPrefix(path, "/idp/") && !strings.HasSuffix(path, "/callback"):
		return signalsLane
	case strings.HasPrefix(path, "/"+feedv1connect.FeedServiceName+"/"):
		return feedLane
	}
	return ordinaryLane
}

// signalCost counts a body in units of the largest OAuth request, up to the
// most that is read before its sender is known.
func signalCost(r *http.Request) int {
	const unit, most = 64 << 10, 4 << 20
	if r.ContentLength < 0 {
		return 1 + most/unit
	}
	return 1 + int(min(r.ContentLength, most)/unit)
}

// shed turns away what the replica has no room for, before any work is done.
func (s *Server) shed(next http.Handler) http.Handler {
	limits := s.options.Config.Limits
	gates := map[string]*limit.Gate{}
	for _, lane := range []string{ordinaryLane, revocationsLane, signalsLane, bulkLane} {
		gates[lane] = limit.NewGate(int(limits.ConcurrentRequests))
	}
	var pace *limit.Keyed
	if n := limits.RequestsPerAddress; n > 0 {
		pace = limit.New(float64(n), 10*int(n))
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		lane, cost := laneOf(r.URL.Path), 1
		address, _, _ := net.SplitHostPort(r.RemoteAddr)
		switch {
		case lane == feedLane:
			next.ServeHTTP(w, r)
			return
		case lane == signalsLane:
			if cost = signalCost(r); cost > 1 {
				lane = bulkLane
			}
		case lane == ordinaryLane && pace != nil && !pace.Allow(limit.Address(address), 1):
			s.turnAway(w, "address")
			return
		}
		pass, ok := gates[lane].Enter(address, cost)
		if !ok {
			s.turnAway(w, lane)
			return
		}
		defer pass.Leave()
		next.ServeHTTP(w, r)
	})
}

func (s *Server) turnAway(w http.ResponseWriter, limit string) {
	s.metrics.Shed(limit)
	h := w.Header()
	h.Set("Retry-After", "2")
	h.Set("Content-Type", "application/json")
	h.Set("Access-Control-Allow-Origin", "*")
	w.WriteHeader(http.StatusServiceUnavailable)
	_, _ = io.WriteString(w, `{"error":"temporarily_unavailable","error_description":"emas is too busy just now. Nothing is wrong with your access; try again shortly."}`)
}
