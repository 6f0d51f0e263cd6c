package server

import (
	"errors"
	"net/http"

	"connectrpc.com/connect"

	"github.com/emas/emas/admin"
	"github.com/emas/emas/internal/config"
	"github.com/emas/emas/internal/policy"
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

// nameSizeLimit refuses a request that says it is too large. Connect holds the
// rest to the same limit, but gives only a count of bytes.
func nameSizeLimit(next http.Handler) http.Handler {
	errorWriter := connect.NewErrorWriter()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength <= policy.MaxSize {
			next.ServeHTTP(w, r)
			return
		}
		tooLarge := errors.New("a policy, like any admin request, may be no larger than the limit of 16 MiB")
		_ = errorWriter.Write(w, r, connect.NewError(connect.CodeResourceExhausted, tooLarge)) // it can only be the caller that has gone
	})
}
