package admin

import "net/http"

// Evidence is what contracts, checks and reports need.
type Evidence struct {
	// Probes reaches the servers in policy.
	Probes *http.Client
}
