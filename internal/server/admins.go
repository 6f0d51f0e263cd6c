package server

import (
	"github.com/emas/emas/admin"
	"github.com/emas/emas/internal/config"
)

// startAdmins wires who may call the admin API.
func (s *Server) startAdmins(api *admin.API) error {
	cfg := s.options.Config
	api.URL = config.AdminURL(cfg)
	if !config.BreakGlass(cfg) {
		if !s.services.Registry.Cached().Policy.HasOwner() {
			s.options.Logger.Warn("admin.break_glass is false and the policy has no owner; switch it on, and apply a policy that has one")
		}
		return nil
	}
	api.BreakGlassFile = config.AdminTokenFile(cfg)
	_, err := secretFile(api.BreakGlassFile, admin.NewBreakGlassToken())
	return err
}
