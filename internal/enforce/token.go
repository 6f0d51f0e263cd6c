package enforce

import (
	"net/http"
	"strings"
	"time"

	"github.com/emas/emas/internal/token"
)

// authenticate finds the call's token and checks it.
func (g *Guard) authenticate(c *call) *refusal {
	if c.token = bearerToken(c.request); c.token == "" {
		if err := g.Status(); err != nil {
			return unavailable(err)
		}
		return unauthorized(g.state.Load().rules, "", "sign in, and send the access token in one Authorization header and nowhere else")
	}
	var refused *refusal
	_, c.claims, refused = g.checkToken(c.token)
	return refused
}

func bearerToken(r *http.Request) string {
	// A token in the query is never read, and must not travel on either.
	if r.URL.RawQuery != "" && r.URL.Query().Has("access_token") {
		return ""
	}
	values := r.Header["Authorization"]
	if len(values) != 1 {
		return ""
	}
	scheme, credential, _ := strings.Cut(values[0], " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimLeft(credential, " ")
}

// checkToken judges a token by what the guard knows at this moment. The claims
// of a refused token are returned if it is genuine, for the log.
func (g *Guard) checkToken(raw string) (*rules, *token.Claims, *refusal) {
	s, now := g.state.Load(), time.Now()
	if err := s.check(now); err != nil {
		return nil, nil, unavailable(err)
	}
	claims, err := g.verifier.Verify(raw, s.rules.keys, now)
	var refused *refusal
	switch {
	case err != nil:
		refused = unauthorized(s.rules, invalidToken, err.Error())
	case claims.Audience != s.rules.server.Resource:
		refused = unauthorized(s.rules, invalidToken, "the token is for another server")
		refused.detail = "its audience is " + claims.Audience
	case g.cutoffs.Revoked(claims):
		refused = unauthorized(s.rules, invalidToken, "the token has been revoked")
	}
	return s.rules, claims, refused
}
