package server

import (
	"net/http"

	"github.com/emas/emas/admin"
	"github.com/emas/emas/internal/feed"
)

// startOffboarding wires the way from a leaver signal to the guards.
func (s *Server) startOffboarding(public *http.ServeMux, _ *admin.API) error {
	public.Handle((&feed.Service{Issuer: s.options.Config.Issuer, Registry: s.services.Registry, Draining: s.running.Done()}).Handler())
	return nil
}
