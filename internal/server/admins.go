package server

import (
	"encoding/base64"
	"net/http"

	"github.com/emas/emas/admin"
	"github.com/emas/emas/internal/config"
	"github.com/emas/emas/internal/keys"
)

// startAdmins wires who may call the admin API.
func (s *Server) startAdmins(_, _ *http.ServeMux, api *admin.API) (err error) {
	api.BreakGlass, err = secretFile(config.AdminTokenFile(s.options.Config), "emas_bg_"+base64.RawURLEncoding.EncodeToString(keys.NewSecret()))
	return err
}
