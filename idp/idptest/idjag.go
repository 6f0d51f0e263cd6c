package idptest

import (
	"crypto/rand"
	"net/http"
	"strings"
	"time"
)

const (
	tokenExchange = "urn:ietf:params:oauth:grant-type:token-exchange"
	idJAGType     = "urn:ietf:params:oauth:token-type:id-jag"
	idJAGLifetime = 5 * time.Minute
)

// Connect lets the client trade its ID tokens for ID-JAGs addressed to an
// authorization server, where it has clientID. It is Okta's resource connection.
func (p *IdP) Connect(audience, clientID string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.connections[audience] = clientID
}

func (p *IdP) issueIDJAG(r *http.Request, body object) *refusal {
	s, audience := p.idTokens[r.PostFormValue("subject_token")], r.PostFormValue("audience")
	switch {
	case r.PostFormValue("requested_token_type") != idJAGType:
		return &refusal{code: "invalid_request", description: "Only an ID-JAG can be requested."}
	case s == nil || s.revoked():
		return &refusal{code: "invalid_grant", description: "The subject token is invalid."}
	case p.connections[audience] == "":
		return &refusal{code: "invalid_target", description: "There is no connection to that audience."}
	}
	c := p.baseClaims(r, audience)
	set(c, "iss", p.origin)
	set(c, "exp", p.opts.Now().Add(idJAGLifetime).Unix())
	set(c, "jti", "IDAAG."+rand.Text())
	set(c, "sub", s.account.Subject)
	set(c, "email", s.account.Email)
	set(c, "client_id", p.connections[audience])
	set(c, "resource", r.PostFormValue("resource"))
	set(c, "scope", strings.TrimSpace(r.PostFormValue("scope")))
	set(body, "access_token", p.sign("oauth-id-jag+jwt", c.encode()))
	set(body, "issued_token_type", idJAGType)
	set(body, "token_type", "N_A")
	set(body, "expires_in", int(idJAGLifetime.Seconds()))
	return nil
}
