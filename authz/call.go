package authz

import (
	"context"
	"errors"
	"io"
	"mime"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/refusal"
	"github.com/emas/emas/internal/registry"
)

// A call is one request. Its event gathers what is learnt about the caller,
// for the audit record of whatever comes of it.
type call struct {
	w     http.ResponseWriter
	r     *http.Request
	ctx   context.Context
	state *registry.State
	event audit.Event
}

// begin fails if the store cannot say what the policy is now.
func (s *Server) begin(w http.ResponseWriter, r *http.Request) (c *call, err error) {
	c = &call{w: w, r: r, ctx: r.Context()}
	c.event.Address, _, _ = net.SplitHostPort(r.RemoteAddr)
	c.state, err = s.Registry.Current(c.ctx)
	return c, err
}

var (
	anyOrigin = []string{"*"}
	noStore   = []string{"no-store"}
	jsonType  = []string{"application/json"}
)

// open lets pages of any origin call an endpoint, which is safe because none
// takes a cookie. It reports whether the request is left for the endpoint.
func open(w http.ResponseWriter, r *http.Request, method string) bool {
	h := w.Header()
	h["Access-Control-Allow-Origin"] = anyOrigin
	switch {
	case r.Method == method, r.Method == http.MethodHead && method == http.MethodGet:
		return true
	case r.Method == http.MethodOptions:
		h.Set("Access-Control-Allow-Methods", method)
		h.Set("Access-Control-Allow-Headers", "Authorization, *")
		h.Set("Access-Control-Max-Age", "86400")
		w.WriteHeader(http.StatusNoContent)
	default:
		h.Set("Allow", method+", OPTIONS")
		writeJSON(w, http.StatusMethodNotAllowed, &errorResponse{Error: refusal.InvalidRequest, Description: "Use " + method + "."})
	}
	return false
}

type errorResponse struct {
	Error       refusal.Code `json:"error"`
	Description string       `json:"error_description"`
	Ref         string       `json:"ref,omitzero"`
}

// api serves an endpoint that programs call.
func (s *Server) api(method string, endpoint func(*call) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !open(w, r, method) {
			return
		}
		c, err := s.begin(w, r)
		if err == nil {
			err = endpoint(c)
		}
		if err == nil {
			return
		}
		refused, status := refusal.From(err), http.StatusBadRequest
		switch refused.Code {
		case refusal.InvalidClient:
			status = http.StatusUnauthorized
			w.Header().Set("WWW-Authenticate", `Basic realm="emas"`)
		case refusal.InvalidToken:
			status = http.StatusUnauthorized
			w.Header().Set("WWW-Authenticate", `Bearer error="invalid_token"`)
		case refusal.AuthorizationPending, refusal.SlowDown: // a wait, with nothing to audit
			writeJSON(w, status, &errorResponse{Error: refused.Code, Description: refused.Public})
			return
		case refusal.Unavailable:
			status = http.StatusServiceUnavailable
			w.Header().Set("Retry-After", "5")
		}
		ref := s.Audit.Refuse(c.ctx, c.event, refused)
		writeJSON(w, status, &errorResponse{refused.Code, describe(refused, ref), ref})
	})
}

// describe returns an error_description, in the few characters that RFC 6749 allows.
func describe(r *refusal.Error, ref string) string {
	return strings.Map(func(c rune) rune {
		if c < ' ' || c > '~' || c == '"' || c == '\\' {
			return '?'
		}
		return c
	}, r.Public) + " Reference: " + ref
}

func writeJSON[Body any](w http.ResponseWriter, status int, body *Body) {
	h := w.Header()
	h["Content-Type"], h["Cache-Control"] = jsonType, noStore
	w.WriteHeader(status)
	_ = json.MarshalWrite(w, body) // it can only be the caller that has gone
}

const (
	maxRequestSize = 64 << 10
	maxScopes      = 200
)

var errTooLarge = refusal.InvalidRequest.Say("The request is over the limit of 64 KiB.")

// form returns the parameters of a POST's body, or of any other request's query.
func (c *call) form() (url.Values, error) {
	if c.r.Method != http.MethodPost {
		return parseForm(c.r.URL.RawQuery)
	}
	const formType = "application/x-www-form-urlencoded"
	if contentType := c.r.Header.Get("Content-Type"); contentType != formType {
		if mediaType, _, _ := mime.ParseMediaType(contentType); mediaType != formType {
			return nil, refusal.InvalidRequest.Say("The request's Content-Type must be " + formType + ".")
		}
	}
	body, err := io.ReadAll(http.MaxBytesReader(c.w, c.r.Body, maxRequestSize))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, errTooLarge
	} else if err != nil {
		return nil, refusal.InvalidRequest.Say("The request's body could not be read.")
	}
	return parseForm(string(body))
}

// parseForm treats an empty parameter as absent, and refuses a repeated one.
// Only resource may repeat (RFC 8707).
func parseForm(encoded string) (url.Values, error) {
	if len(encoded) > maxRequestSize {
		return nil, errTooLarge
	}
	form, err := url.ParseQuery(encoded)
	if err != nil {
		return nil, refusal.InvalidRequest.Say("The request's parameters are not correctly encoded.")
	}
	for name, values := range form {
		switch values = slices.DeleteFunc(values, func(v string) bool { return v == "" }); {
		case len(values) == 0:
			delete(form, name)
		case len(values) > 1 && name != "resource":
			return nil, refusal.InvalidRequest.Say("The request repeats a parameter.")
		default:
			form[name] = values
		}
	}
	return form, nil
}

// scopes returns the scopes that a request asks of an MCP server.
func (c *call) scopes(form url.Values) ([]string, error) {
	c.event.Asked = strings.Fields(form.Get("scope"))
	if len(c.event.Asked) > maxScopes {
		return nil, refusal.InvalidScope.Say("The request is over the limit of 200 scopes.")
	}
	return policy.WithoutOIDC(c.event.Asked), nil
}

// ownServer is server, for a new access token.
func (c *call) ownServer(resources []string, client *policy.Client) (*policy.Server, error) {
	server, err := c.server(resources, c.state.Policy.Server(client.Doc.DefaultServer))
	if err == nil && (server.External != nil || server == c.state.Policy.Identity) {
		return nil, refusal.InvalidTarget.Say("emas issues no access tokens for this resource.")
	}
	return server, err
}

// server returns the one server that the resources name or, if there are none,
// the fallback.
func (c *call) server(resources []string, fallback *policy.Server) (*policy.Server, error) {
	server := fallback
	for i, resource := range resources {
		named := c.state.Policy.ServerAt(resource)
		if named == nil {
			return nil, refusal.InvalidTarget.Say("The resource is not an MCP server that is registered here.").
				Because("no server has the resource " + withoutQuery(resource))
		}
		if i > 0 && named != server {
			return nil, refusal.InvalidTarget.Say("The request names several resources, but a token is for one server.")
		}
		server = named
	}
	if server == nil {
		return nil, refusal.InvalidTarget.Say("The request needs a resource: the URL of the MCP server.").
			Because("for a client that cannot send one, set its default_server")
	}
	c.event.Server = server.Name
	return server, nil
}

// withoutQuery drops the parts of a caller's URL that often hold a key.
func withoutQuery(raw string) string {
	u, err := url.Parse(raw)
	if err != nil {
		return "(not a URL)"
	}
	u.User, u.RawQuery, u.Fragment = nil, "", ""
	return u.String()
}
