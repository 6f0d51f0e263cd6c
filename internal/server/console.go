package server

import (
	"net/http"

	"github.com/emas/emas/admin"
	"github.com/emas/emas/admin/console"
)

// startConsole wires the admins' pages.
func (s *Server) startConsole(public, private *http.ServeMux, _ *admin.API) {
	v := s.services
	pages := &console.Console{Config: v.Config, OAuth: public, API: private, Store: v.Store, Registry: v.Registry, Logger: s.options.Logger}
	pages.Register(private)
}
