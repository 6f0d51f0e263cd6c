package admin

// Custody is what its services need.
type Custody struct{}
