package enforce

import (
	"net/http"
	"strings"
	"time"

	"github.com/emas/emas/internal/token"
)

// A call that is under way may run this long past its token's expiry, since
// many clients refresh only after a 401. A revocation still ends it at once.
const longestOverrun = time.Hour

// authenticate finds the call's token and checks it.
func (g *Guard) authenticate(c *call) *refusal {
	var scheme string
	if scheme, c.token = presentedToken(c.request); c.token == "" {
		if err := g.Status(); err != nil {
			return unavailable(err)
		}
		return unauthorized(g.state.Load().rules, "", "sign in, and send the access token in one Authorization header and nowhere else")
	}
	r, claims, refused := g.checkToken(c.token, 0)
	if c.claims = claims; refused != nil {
		return refused
	}
	if err := g.proofs.Check(c.request.Header, scheme, c.request.Method, r.server.Resource, c.token, claims.Key.Thumbprint); err != nil {
		return &refusal{status: http.StatusUnauthorized, message: err.Error(), challenge: r.challengeFor("DPoP", invalidProof, r.server.Baseline)}
	}
	return nil
}

func presentedToken(r *http.Request) (scheme, raw string) {
	// A token in the query is never read, and must not travel on either.
	if r.URL.RawQuery != "" && r.URL.Query().Has("access_token") {
		return "", ""
	}
	values := r.Header["Authorization"]
	if len(values) != 1 {
		return "", ""
	}
	scheme, raw, _ = strings.Cut(values[0], " ")
	if !strings.EqualFold(scheme, "Bearer") && !strings.EqualFold(scheme, "DPoP") {
		return "", ""
	}
	return scheme, strings.TrimLeft(raw, " ")
}

// overrun is how long past its token's expiry a call that has been let in may go on.
func (c *call) overrun() time.Duration {
	if c.endless() {
		return 0
	}
	return longestOverrun
}

// checkToken judges a token by what the guard knows at this moment. The claims
// of a refused token are returned if it is genuine, for the log.
func (g *Guard) checkToken(raw string, pastExpiry time.Duration) (*rules, *token.Claims, *refusal) {
	s, now := g.state.Load(), time.Now()
	if err := s.check(now); err != nil {
		return nil, nil, unavailable(err)
	}
	claims, err := g.verifier.Verify(raw, s.rules.keys, now.Add(-pastExpiry))
	var refused *refusal
	switch {
	case err != nil:
		refused = unauthorized(s.rules, invalidToken, err.Error())
	case claims.Audience != s.rules.server.Resource:
		refused = unauthorized(s.rules, invalidToken, "the token is for another server")
		refused.detail = "its audience is " + claims.Audience
	case s.rules.server.RequireDpop && claims.Key.Thumbprint == "":
		refused = unauthorized(s.rules, invalidToken, "this server takes only tokens that are bound to a key with DPoP")
	case g.cutoffs.Revoked(claims):
		refused = unauthorized(s.rules, invalidToken, "the token has been revoked")
	}
	return s.rules, claims, refused
}
