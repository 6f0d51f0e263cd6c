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
	findings []string // what must not happen
	// longestLag is how long after its revocation was acknowledged a guard last took a token.
	longestLag time.Duration
}

// A guard serves for 30 seconds after a heartbeat, which may itself have been on its way.
const guardBound = 35 * time.Second

// The things that are counted.
const (
	signIns     = "sign-ins"
	doubles     = "codes sent twice"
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

func (h *history) find(text string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.findings = append(h.findings, fmt.Sprintf("round %d: %s", h.round, text))
}

func (h *history) acceptedAfter(lag time.Duration) {
	if lag > guardBound {
		h.find(fmt.Sprint("a guard took a token ", lag, " after its revocation"))
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.longestLag = max(h.longestLag, lag)
}
