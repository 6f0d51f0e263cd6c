// Package guard puts an MCP server under the policy of an emas deployment.
//
// Wrap the server's Streamable HTTP handler, and only calls that policy allows
// will reach it. The guard is told its server's URL, scopes and roles, the
// signing keys and every revocation over one stream from the issuer, and judges
// each request from memory. When that stream has been silent for 30 seconds, it
// refuses everything.
package guard

import (
	"context"
	"log/slog"
	"net/http"

	"github.com/emas/emas/internal/enforce"
)

// Config says which issuer to follow, and as which server.
type Config struct {
	// Issuer is the URL of emas, spelt exactly as in its configuration.
	Issuer string
	// ClientID and ClientSecret are what `emas servers credential NAME` prints.
	ClientID     string
	ClientSecret string

	// HTTPClient supplies the transport that reaches the issuer. Its time-out
	// and redirect policy are not used. Default: [http.DefaultClient].
	HTTPClient *http.Client
	// Logger gets one event for each call, and the state of the feed.
	// Default: [slog.Default].
	Logger *slog.Logger
	// Name tells an admin which guard this is. Default: the host's name.
	Name string
}

// A Guard enforces the policy of one MCP server. It is safe for concurrent use.
type Guard struct{ core *enforce.Guard }

// New returns a guard that connects to the issuer in the background, and keeps
// reconnecting until it is closed. Until it has connected it answers 503.
func New(cfg Config) (*Guard, error) {
	core, err := enforce.New(enforce.Config{
		Issuer:       cfg.Issuer,
		ClientID:     cfg.ClientID,
		ClientSecret: cfg.ClientSecret,
		HTTPClient:   cfg.HTTPClient,
		Logger:       cfg.Logger,
		Name:         cfg.Name,
		Mode:         enforce.Middleware,
	})
	if err != nil {
		return nil, err
	}
	return &Guard{core}, nil
}

// Ready waits until the guard can judge requests. It fails at once if the issuer
// refuses the credential or goes by another name, and otherwise when ctx ends.
func (g *Guard) Ready(ctx context.Context) error { return g.core.Ready(ctx) }

// Wrap returns a handler that serves the server's RFC 9728 document and passes
// allowed MCP requests to next. It must also receive the paths that start with
// /.well-known/oauth-protected-resource.
//
// The request that next gets has no Authorization header; see [CallerFrom]. Its
// context ends when the caller loses access. Replies must not be compressed
// inside the guard, which has to read them.
func (g *Guard) Wrap(next http.Handler) http.Handler { return g.core.Wrap(next) }

// Exchange returns a token with which this server can call another for the
// caller of a request that is still open; h is that request's header. Policy
// must allow the hop. With no scopes, the token has the other server's baseline.
func (g *Guard) Exchange(ctx context.Context, h http.Header, resource string, scopes ...string) (accessToken string, err error) {
	return g.core.Exchange(ctx, h, resource, scopes)
}

// Close disconnects from the issuer and ends the calls that are still open.
func (g *Guard) Close() { g.core.Close() }
