package authz

import (
	"net/http"
	"strings"

	"github.com/emas/emas/internal/grant"
	"github.com/emas/emas/internal/refusal"
)

var errUserinfoToken = refusal.InvalidToken.Say("The request needs the access token of a sign-in with openid and no resource.")

// userinfo is OpenID Connect's. No MCP server's token works here.
func (s *Server) userinfo(c *call) error {
	scheme, raw, _ := strings.Cut(c.r.Header.Get("Authorization"), " ")
	claims, err := s.live(c, raw)
	if err != nil {
		return errUserinfoToken.Because(err.Error())
	}
	resource := c.state.Policy.Identity.Resource
	if claims.Audience != resource {
		return errUserinfoToken.Because("the token is for " + claims.Audience)
	}
	if err := s.proofs.Check(c.r.Header, scheme, c.r.Method, resource, raw, claims.Key.Thumbprint); err != nil {
		return errUserinfoToken.Because(err.Error())
	}
	profile := grant.ProfileOf(claims)
	writeJSON(c.w, http.StatusOK, &profile)
	return nil
}
