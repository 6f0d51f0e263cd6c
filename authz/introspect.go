package authz

import (
	"net/http"
	"strings"
	"time"

	"github.com/emas/emas/internal/clients"
	"github.com/emas/emas/internal/policy"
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
	form, err := c.form()
	if err != nil {
		return err
	}
	creds, err := c.credentials(form)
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
	claims, err := s.verifier.Verify(form.Get("token"), c.state.Keys.Public, time.Now())
	if err == nil && concerns(claims) && !s.Registry.Journal.Revoked.Revoked(claims) {
		answer = introspection{true, "Bearer", claims}
	}
	writeJSON(c.w, http.StatusOK, &answer)
	return nil
}

// inspector authenticates the caller and says which tokens are its concern.
func (s *Server) inspector(c *call, creds clients.Credentials) (func(*token.Claims) bool, error) {
	if strings.HasPrefix(creds.ID, policy.ServerIDPrefix) {
		server := c.state.AuthenticateServer(creds.ID, creds.Secret)
		if server == nil {
			return nil, clients.ErrAuthentication.Because("the credential is not that of a server in policy")
		}
		return func(t *token.Claims) bool { return t.Audience == server.Resource }, nil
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
