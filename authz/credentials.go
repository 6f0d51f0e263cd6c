package authz

import (
	"net/url"
	"strings"

	"github.com/emas/emas/internal/clients"
	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/refusal"
)

const (
	jwtAssertion    = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
	spiffeAssertion = "urn:ietf:params:oauth:client-assertion-type:jwt-spiffe"
)

var errTwoClients = refusal.InvalidRequest.Say("The request authenticates the client in more than one way.")

// credentials gathers what the form and the Authorization header say about the client.
func (c *call) credentials(form url.Values) (clients.Credentials, error) {
	creds := clients.Credentials{ID: form.Get("client_id"), Secret: form.Get("client_secret"), Assertion: form.Get("client_assertion")}
	if id, secret, ok := c.basicAuth(); ok {
		if creds.ID != "" && creds.ID != id || creds.Secret != "" && secret != "" && creds.Secret != secret {
			return creds, errTwoClients
		}
		if creds.ID = id; secret != "" {
			creds.Secret = secret
		}
	}
	// An id that is not listed may be a secret in the wrong field, so it stays out of the audit log.
	if c.state.Policy.Client(creds.ID) != nil {
		c.event.Client = creds.ID
	} else if strings.HasPrefix(creds.ID, "https://") {
		c.event.Client = withoutQuery(creds.ID)
	}
	switch {
	case creds.Assertion == "":
	case creds.Secret != "":
		return creds, errTwoClients
	case form.Get("client_assertion_type") != jwtAssertion && form.Get("client_assertion_type") != spiffeAssertion:
		return creds, refusal.InvalidRequest.Say("The client_assertion_type must be " + jwtAssertion + ".")
	}
	return creds, nil
}

// basicAuth takes the id with or without the encoding that RFC 6749 asks for.
// An id can have colons and a secret cannot, so the last one divides them.
func (c *call) basicAuth() (id, secret string, ok bool) {
	if id, secret, ok = c.r.BasicAuth(); !ok {
		return "", "", false
	}
	if i := strings.LastIndexByte(secret, ':'); i >= 0 {
		id, secret = id+":"+secret[:i], secret[i+1:]
	}
	if decoded, err := url.QueryUnescape(id); err == nil && c.state.Policy.Client(id) == nil {
		id = decoded
	}
	return id, secret, id != ""
}

// authenticate returns the client that is calling.
func (s *Server) authenticate(c *call, creds clients.Credentials) (*fositeClient, error) {
	client, proven, err := s.Clients.Authenticate(c.ctx, c.state, creds)
	if err != nil {
		return nil, err
	}
	if c.event.Client = client.ID; proven {
		c.event.Actor = client.ID
	}
	return &fositeClient{client: client, proven: proven}, nil
}

// authenticateServer returns the MCP server that is calling, or nil if the
// credentials do not claim to be a server's.
func (c *call) authenticateServer(creds clients.Credentials) (*policy.Server, error) {
	if !strings.HasPrefix(creds.ID, policy.ServerIDPrefix) {
		return nil, nil
	}
	server := c.state.AuthenticateServer(creds.ID, creds.Secret)
	if server == nil {
		return nil, clients.ErrAuthentication.Because("the credential is not that of a server in policy")
	}
	c.event.Actor = creds.ID
	return server, nil
}

// credentialForm reads a POST and what it says about its sender.
func (c *call) credentialForm() (url.Values, clients.Credentials, error) {
	form, err := c.form()
	if err != nil {
		return nil, clients.Credentials{}, err
	}
	creds, err := c.credentials(form)
	return form, creds, err
}

// clientForm reads a client's POST and authenticates it.
func (s *Server) clientForm(c *call) (url.Values, *fositeClient, error) {
	form, creds, err := c.credentialForm()
	if err != nil {
		return nil, nil, err
	}
	client, err := s.authenticate(c, creds)
	return form, client, err
}
