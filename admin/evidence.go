package admin

// Evidence is what its services need.
type Evidence struct{}
