package server

import (
	"github.com/emas/emas/admin"
)

// startEvidence wires contracts, checks and reports.
func (s *Server) startEvidence(api *admin.API) error {
	api.Probes = s.outbound.HTTP()
	return nil
}
