package enforce

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/emas/emas/internal/dpop"
	"github.com/emas/emas/internal/mcpwire"
	"github.com/emas/emas/internal/token"
	"github.com/emas/emas/metadata"
)

// A call is one HTTP request, and what each step has learnt of it.
type call struct {
	request *http.Request
	began   time.Time

	// handle stands for the token inside the server, while the call is open.
	handle string
	token  string
	claims *token.Claims

	body    []byte
	message mcpwire.Request
	targets []target

	access  access
	reply   *reply
	refusal *refusal
}

// Wrap returns a handler that passes to next only what policy allows.
func (g *Guard) Wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method == http.MethodOptions:
			answerPreflight(w, r)
		case strings.HasPrefix(r.URL.Path, metadata.ResourcePrefix):
			g.ServeMetadata(w, r)
		default:
			c := &call{request: r, began: time.Now()}
			// Deferred, because a proxy panics when a stream breaks.
			defer g.audit(c)
			if c.refusal = g.serve(c, w, next); c.refusal != nil {
				c.refusal.write(w, c.message.ID)
			}
		}
	})
}

// serve returns the refusal to send, if the reply has not begun.
func (g *Guard) serve(c *call, w http.ResponseWriter, next http.Handler) *refusal {
	if refused := g.authenticate(c); refused != nil {
		return refused
	}
	if refused := c.read(); refused != nil {
		return refused
	}
	ctx, cancel := context.WithCancel(c.request.Context())
	defer cancel()
	c.reply = &reply{guard: g, call: c, to: w, header: http.Header{}, cancel: cancel}
	if g.mode == Middleware && len(g.state.Load().rules.server.Calls) > 0 {
		c.handle = rand.Text()
	}
	// The call is listed before it is judged, so a revocation either refuses it or finds it.
	g.open.add(c)
	defer g.open.remove(c)

	var refused *refusal
	if c.access, refused = g.authorize(c, 0); refused != nil {
		return refused
	}
	inner := c.inner(ctx)
	if refused := g.sessions.unwrap(inner.Header, c.claims); refused != nil {
		return refused
	}
	if refused := g.limits.take(c); refused != nil {
		return refused
	}
	refused = g.checkPinned(c, inner, next)
	// That check can take long enough for the caller to lose access.
	if _, ended := c.reply.outcome(); ended != nil || refused != nil {
		return cmp.Or(ended, refused)
	}
	next.ServeHTTP(c.reply, inner)
	return c.reply.finish()
}

// inner returns the request as the server may see it.
func (c *call) inner(ctx context.Context) *http.Request {
	r := c.request.WithContext(ctx)
	r.Header = make(http.Header, len(c.request.Header)+len(identityHeaders))
	for name, values := range c.request.Header {
		if !isWithheld(name) {
			r.Header[name] = values
		}
	}
	c.setIdentity(r.Header)
	if c.handle != "" {
		r.Header.Set(handleHeader, c.handle)
	}
	setBody(r, c.body)
	return r
}

func setBody(r *http.Request, body []byte) {
	r.Header.Del("Content-Length")
	r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	r.GetBody, r.TransferEncoding, r.Trailer = nil, nil, nil
}

func isWithheld(header string) bool {
	switch header {
	case "Authorization", "Proxy-Authorization", dpop.Header:
		return true
	case "Connection", "Upgrade": // the first could have a proxy drop our headers, and the second opens a tunnel
		return true
	case "Accept-Encoding": // replies must be readable
		return true
	case "Expect": // the body has been read
		return true
	}
	return isForged(header)
}

// ServeMetadata serves the RFC 9728 document, for a path under [metadata.ResourcePrefix].
func (g *Guard) ServeMetadata(w http.ResponseWriter, r *http.Request) {
	// The document stays up in an outage, since it gives no access.
	s := g.state.Load()
	switch {
	case r.Method == http.MethodOptions:
		answerPreflight(w, r)
	case s.rules == nil:
		g.ServeUnavailable(w, r)
	case strings.TrimSuffix(r.URL.Path, "/") != s.rules.metadataURL.Path:
		allowOrigins(w.Header())
		http.NotFound(w, r)
	default:
		allowOrigins(w.Header())
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Cache-Control", "max-age=60")
		_, _ = w.Write(s.rules.metadata)
	}
}

// ServeUnavailable answers as the guard does before its first snapshot.
func (g *Guard) ServeUnavailable(w http.ResponseWriter, r *http.Request) {
	c := &call{request: r, began: time.Now(), refusal: unavailable(cmp.Or(g.Status(), errNoSnapshot))}
	c.refusal.write(w, nil)
	g.audit(c)
}
