package server

import (
	"github.com/emas/emas/admin"
)

// startEvidence wires contracts, checks and reports.
func (s *Server) startEvidence(_ *admin.API) error { return nil }
