package authz

import (
	"errors"
	"net/http"
	"time"

	"github.com/emas/emas/internal/clients"
	"github.com/emas/emas/internal/token"
)

type introspection struct {
	Active    bool   `json:"active"`
	TokenType string `json:"token_type,omitzero"`
	*token.Claims
}

// introspect is RFC 7662, for access tokens. Only a token's own server or
// confidential client learns anything; to anyone else it is inactive.
func (s *Server) introspect(c *call) error {
	form, creds, err := c.credentialForm()
	if err != nil {
		return err
	}
	concerns, err := s.inspector(c, creds)
	if err != nil {
		return err
	}
	if !form.Has("token") {
		return errNoToken
	}
	var answer introspection
	if claims, err := s.live(c, form.Get("token")); err == nil && concerns(claims) {
		answer = introspection{true, claims.Type(), claims}
	}
	writeJSON(c.w, http.StatusOK, &answer)
	return nil
}

var errRevoked = errors.New("the token has been revoked")

// live returns the claims of an access token that is ours, unexpired and not revoked.
func (s *Server) live(c *call, raw string) (*token.Claims, error) {
	claims, err := s.verifier.Verify(raw, c.state.Keys.Public, time.Now())
	if err == nil && s.Registry.Journal.Revoked.Revoked(claims) {
		return nil, errRevoked
	}
	return claims, err
}

// inspector authenticates the caller and says which tokens are its concern.
func (s *Server) inspector(c *call, creds clients.Credentials) (func(*token.Claims) bool, error) {
	if server, err := c.authenticateServer(creds); server != nil || err != nil {
		return func(t *token.Claims) bool { return t.Audience == server.Resource }, err
	}
	client, err := s.authenticate(c, creds)
	if err != nil {
		return nil, err
	}
	if !client.proven {
		return nil, clients.ErrAuthentication.Because("a public client may not introspect")
	}
	return func(t *token.Claims) bool { return t.ClientID == client.GetID() }, nil
}
