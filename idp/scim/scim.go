// Package scim serves SCIM 2.0 Users and Groups (RFC 7643 and 7644) to an
// identity provider, in the dialects of both Okta and Entra ID.
//
// It keeps each resource as it was sent, and tells the directory what follows
// for the person. A group is never read or written whole unless the request is
// about the whole of it.
package scim

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/internal/bearer"
	"github.com/emas/emas/internal/directory"
	"github.com/emas/emas/internal/receipt"
	"github.com/emas/emas/internal/refusal"
	"github.com/emas/emas/internal/store"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

const maxRequest = 16 << 20

const (
	userSchema       = "urn:ietf:params:scim:schemas:core:2.0:User"
	groupSchema      = "urn:ietf:params:scim:schemas:core:2.0:Group"
	enterpriseSchema = "urn:ietf:params:scim:schemas:extension:enterprise:2.0:User"
	listSchema       = "urn:ietf:params:scim:api:messages:2.0:ListResponse"
	errorSchema      = "urn:ietf:params:scim:api:messages:2.0:Error"
)

// A service is one provider's endpoint.
type service struct {
	directory     *directory.Directory
	provider      *configv1.IdentityProvider
	url           string
	users, groups collection
}

// Register adds an endpoint for each provider that has a scim_token.
func Register(mux *http.ServeMux, d *directory.Directory) {
	for _, p := range d.Config.IdentityProviders {
		if p.ScimToken == "" {
			continue
		}
		base := "/idp/" + p.Name + "/scim/v2"
		s := &service{d, p, d.Config.Issuer + base, collection(p.Name + "/Users/"), collection(p.Name + "/Groups/")}
		route := func(method, path string, handle func(*call) error) { mux.Handle(method+" "+base+path, s.serve(handle)) }
		route("GET", "/Users", (*call).listUsers)
		route("POST", "/Users", (*call).createUser)
		route("GET", "/Users/{id}", (*call).getUser)
		route("PUT", "/Users/{id}", (*call).replaceUser)
		route("PATCH", "/Users/{id}", (*call).patchUser)
		route("DELETE", "/Users/{id}", (*call).deleteUser)
		route("GET", "/Groups", (*call).listGroups)
		route("POST", "/Groups", (*call).createGroup)
		route("GET", "/Groups/{id}", (*call).getGroup)
		route("PUT", "/Groups/{id}", (*call).replaceGroup)
		route("PATCH", "/Groups/{id}", (*call).patchGroup)
		route("DELETE", "/Groups/{id}", (*call).deleteGroup)
		route("GET", "/{document}", (*call).describe)
		route("GET", "/{document}/{id}", (*call).describe)
		route("", "/", func(*call) error {
			return &fault{status: http.StatusNotImplemented, detail: "emas does not support that operation"}
		})
	}
}

// A call is one request.
type call struct {
	*service
	w     http.ResponseWriter
	r     *http.Request
	cause receipt.Cause
}

// A fault is an error that the caller can cure.
type fault struct {
	status int
	kind   string // RFC 7644's scimType
	detail string
}

func (f *fault) Error() string { return f.detail }

func badRequest(kind, detail string) error { return &fault{http.StatusBadRequest, kind, detail} }

var errNotFound = &fault{status: http.StatusNotFound, detail: "there is no such resource"}

func (s *service) serve(handle func(*call) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		c := &call{s, w, r, receipt.Cause{Source: "scim:" + s.provider.Name, Event: r.Method + " " + r.URL.Path, Received: time.Now()}}
		c.cause.Address, _, _ = net.SplitHostPort(r.RemoteAddr)
		if !bearer.Matches(r.Header, s.provider.ScimToken) {
			w.Header().Set("WWW-Authenticate", "Bearer")
			c.refuse(audit.Event{Address: c.cause.Address}, &fault{status: http.StatusUnauthorized, detail: "the bearer token is not this provider's scim_token"})
		} else if err := handle(c); err != nil {
			c.refuse(c.cause.Audit(), err)
		}
	}
}

func (c *call) refuse(by audit.Event, err error) {
	f, ok := errors.AsType[*fault](err)
	reason := refusal.From(err)
	switch {
	case ok:
		reason = refusal.InvalidRequest.Say(f.detail).Because(c.cause.Source)
	case errors.Is(err, store.ErrNotFound):
		f = errNotFound
	default:
		f = &fault{status: http.StatusServiceUnavailable, detail: "emas could not finish this; send it again"}
	}
	detail := f.detail
	if f != errNotFound { // providers probe for resources as a matter of course
		detail += "; reference " + c.directory.Audit.Refuse(c.r.Context(), by, reason)
	}
	_ = answer(c, f.status, struct {
		Schemas []string `json:"schemas"`
		Status  string   `json:"status"`
		Kind    string   `json:"scimType,omitzero"`
		Detail  string   `json:"detail"`
	}{[]string{errorSchema}, strconv.Itoa(f.status), f.kind, detail})
}

func answer[Body any](c *call, status int, body Body) error {
	text, err := json.Marshal(body, json.Deterministic(true))
	if err != nil {
		return err
	}
	c.w.Header().Set("Content-Type", "application/scim+json")
	c.w.WriteHeader(status)
	_, _ = c.w.Write(text) // it can only be the caller that has gone
	return nil
}

// SCIM's attribute names are in any letter case.
var anyCase = json.MatchCaseInsensitiveNames(true)

func read[Body any](c *call) (body Body, err error) {
	tooLarge := &fault{status: http.StatusRequestEntityTooLarge, detail: fmt.Sprintf("the request is larger than %d MiB", maxRequest>>20)}
	if c.r.ContentLength > maxRequest {
		return body, tooLarge
	}
	text, err := io.ReadAll(http.MaxBytesReader(c.w, c.r.Body, maxRequest))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return body, tooLarge
	} else if err != nil {
		return body, err
	}
	// The decoder's own error could quote a password.
	if json.Unmarshal(text, &body, anyCase) != nil {
		return body, badRequest("invalidSyntax", "the body is not JSON of the right shape, or it repeats a key")
	}
	return body, nil
}

func (c *call) view() *store.Tx { return c.directory.Store.View(c.r.Context()) }

func (c *call) update(change func(*store.Tx) error) error {
	return c.directory.Store.Update(c.r.Context(), change)
}

type meta struct {
	Type     string    `json:"resourceType,omitzero"`
	Created  time.Time `json:"created"`
	Modified time.Time `json:"lastModified"`
	Location string    `json:"location,omitzero"`
}

func (m *meta) touch() {
	if m.Modified = time.Now().UTC().Truncate(time.Millisecond); m.Created.IsZero() {
		m.Created = m.Modified
	}
}

func (c *call) located(m meta, kind, id string) meta {
	m.Type, m.Location = kind, c.url+"/"+kind+"s/"+id
	return m
}
