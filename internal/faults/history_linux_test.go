package faults

import (
	"fmt"
	"sync"
	"time"
)

// A history is what the clients saw.
type history struct {
	mu       sync.Mutex
	round    int
	counts   map[string]int
	findings []finding
	// longestLag is how long after its revocation was acknowledged a guard last took a token.
	longestLag time.Duration
}

// A finding is something that must not happen.
type finding struct {
	text string
	// routine is the round of a write that is not waited for, if its loss would explain this.
	routine int
}

const (
	inexcusable = -1
	// A guard serves for 30 seconds after a heartbeat, which may itself have been on its way.
	guardBound = 35 * time.Second
)

// The things that are counted.
const (
	signIns     = "sign-ins"
	refreshes   = "refreshes"
	revocations = "revocations"
	policies    = "policy changes"
	checks      = "token checks"
	failures    = "requests that failed for now"
)

func (h *history) count(what string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.counts == nil {
		h.counts = map[string]int{}
	}
	h.counts[what]++
}

func (h *history) total(what string) int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.counts[what]
}

func (h *history) find(routine int, text string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.findings = append(h.findings, finding{fmt.Sprintf("round %d: %s", h.round, text), routine})
}

func (h *history) acceptedAfter(lag time.Duration) {
	if lag > guardBound {
		h.find(inexcusable, fmt.Sprint("a guard took a token ", lag, " after its revocation"))
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.longestLag = max(h.longestLag, lag)
}
