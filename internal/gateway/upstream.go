package gateway

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"

	"github.com/emas/emas/internal/enforce"
)

// An upstream is an MCP server's own endpoint.
type upstream struct {
	target    *url.URL
	headers   map[string]string
	resource  func() *url.URL
	transport http.RoundTripper
}

// address sends r to the one endpoint, whatever path and query the caller used.
func (u *upstream) address(r *http.Request) {
	target := *u.target
	if target.Path == "" {
		resource := u.resource()
		target.Path, target.RawPath = resource.Path, resource.RawPath
	}
	r.URL, r.Host = &target, ""
	for name, value := range u.headers {
		r.Header.Set(name, value)
	}
}

func (u *upstream) proxy(log *slog.Logger) http.Handler {
	return &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetXForwarded()
			u.address(r.Out)
			// The guard holds the body in memory. Unwrapped, it leaves in one write with the header.
			if r.Out.Body != nil {
				r.Out.Body = r.In.Body
			}
		},
		ModifyResponse: checkResponse,
		ErrorHandler:   fail,
		ErrorLog:       slog.NewLogLogger(log.Handler(), slog.LevelDebug),
		Transport:      u.transport,
		BufferPool:     copyBuffers,
	}
}

// statusCallerLeft is for the log alone, as in nginx.
const statusCallerLeft = 499

func fail(w http.ResponseWriter, _ *http.Request, err error) {
	if errors.Is(err, context.Canceled) {
		w.WriteHeader(statusCallerLeft)
		return
	}
	enforce.Fail(w, err)
}

// checkResponse stops the answers that are meant for the gateway. Passed on, they
// would have the caller sign in again for nothing, or take its token elsewhere.
func checkResponse(r *http.Response) error {
	switch {
	case r.StatusCode == http.StatusUnauthorized:
		return fmt.Errorf("the upstream answered %d; check the credential that the gateway sends it", r.StatusCode)
	case r.StatusCode/100 == 3:
		return fmt.Errorf("the upstream redirects to %.200q; configure its exact URL", r.Header.Get("Location"))
	}
	r.Header.Del("WWW-Authenticate")
	return nil
}

type copyBuffer [32 << 10]byte

type bufferPool struct{ pool sync.Pool }

var copyBuffers = &bufferPool{}

func (p *bufferPool) Get() []byte {
	if buffer, ok := p.pool.Get().(*copyBuffer); ok {
		return buffer[:]
	}
	return new(copyBuffer)[:]
}

func (p *bufferPool) Put(buffer []byte) { p.pool.Put((*copyBuffer)(buffer)) }
