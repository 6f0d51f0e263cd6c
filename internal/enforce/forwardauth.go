package enforce

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/emas/emas/internal/mcpwire"
)

// ForwardAuth returns the handler that another proxy asks about each request.
// It answers 200 with the identity headers, or the refusal to pass back.
//
// A request that comes without its body is judged by its headers, but only while
// checksHeaders returns nil to say that the server rejects headers that lie.
func (g *Guard) ForwardAuth(checksHeaders func() error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c := &call{request: original(r), began: time.Now()}
		defer g.audit(c)
		if c.refusal = g.advise(c, checksHeaders); c.refusal != nil {
			c.refusal.write(w, c.message.ID)
			return
		}
		c.setIdentity(w.Header())
		// nginx sends a body only to a location that it proxies to, so it needs sending on.
		if location := r.URL.Query().Get("then"); strings.HasPrefix(location, "@") {
			w.Header().Set("X-Accel-Redirect", location)
		}
	})
}

// original returns the request that the proxy is asking about.
func original(asking *http.Request) *http.Request {
	r := asking.Clone(asking.Context())
	r.Method = asking.Header.Get("X-Forwarded-Method")
	// A proxy may add its header after one that the caller sent.
	for _, address := range asking.Header["X-Forwarded-Uri"] {
		if _, query, found := strings.Cut(address, "?"); found {
			r.URL.RawQuery += "&" + query
		}
	}
	return r
}

func (g *Guard) advise(c *call, checksHeaders func() error) *refusal {
	if refused := g.authenticate(c); refused != nil {
		return refused
	}
	refused := g.state.Load().rules.checkAdvisable(c.request)
	switch {
	case refused != nil:
	case c.request.ContentLength != 0:
		refused = c.read()
	default:
		refused = c.readHeaders(g.state.Load().rules, checksHeaders)
	}
	if refused != nil {
		return refused
	}
	if c.access, refused = g.authorize(c, 0); refused != nil {
		return refused
	}
	return g.limits.take(c)
}

// checkAdvisable refuses what could be made safe only by changing the request or its reply.
func (r *rules) checkAdvisable(request *http.Request) *refusal {
	const misconfigured = "this server's proxy is not set up to enforce its policy"
	e := r.server.Enforcement
	switch {
	case !e.GetAllowForwardAuth() || !e.GetAllowSampling() || e.GetPinned():
		return forbidden(r, misconfigured, "forward-auth needs allow_forward_auth and allow_sampling, and not pinned, under the server's enforcement")
	case len(request.Header["X-Forwarded-Method"]) != 1:
		return forbidden(r, misconfigured, "the proxy must set one X-Forwarded-Method")
	case request.Header.Get("X-Envoy-Auth-Partial-Body") == "true":
		return forbidden(r, misconfigured, "the proxy sent only a part of the body")
	case request.Method != http.MethodPost:
		return &refusal{status: http.StatusMethodNotAllowed, message: "this server accepts only POST"}
	case len(request.Header[mcpwire.SessionHeader]) > 0:
		return forbidden(r, "this server cannot keep sessions; use a client of MCP "+mcpwire.Revision,
			"forward-auth cannot bind a session to its caller; use the gateway, or run the server stateless")
	}
	for name := range request.Header {
		if isForged(name) {
			return &refusal{status: http.StatusBadRequest, message: fmt.Sprintf("a caller may not send the header %.64q", name)}
		}
	}
	return nil
}

// readHeaders takes the headers' word for a body that the proxy did not send.
func (c *call) readHeaders(r *rules, checksHeaders func() error) *refusal {
	var fault *mcpwire.Error
	if c.message, fault = mcpwire.FromHeaders(c.request.Header); fault != nil {
		return malformed(fault)
	}
	if c.message.Version < mcpwire.Revision || c.message.Method == "" {
		return currentRevisionOnly(c.message.Version)
	}
	const cannotSee = "this server's proxy cannot check the request"
	if c.message.Method == "completion/complete" || c.message.Method == "subscriptions/listen" {
		return forbidden(r, cannotSee, "the proxy sent no body, and no header says what this method uses")
	}
	if err := checksHeaders(); err != nil {
		return forbidden(r, cannotSee, "the proxy sent no body, and "+err.Error())
	}
	return c.findTargets()
}
