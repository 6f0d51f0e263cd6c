// Package enforce is the one core behind the guard middleware, the gateway and
// forward-auth. A [Guard] follows one server's feed and judges each request
// from memory, so the issuer is never on a request's path.
//
// A request is a [call]. Start at serve.go, which takes it through the steps:
// token.go, message.go, authorize.go, and then reply.go on the way back.
package enforce

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/emas/emas/internal/dpop"
	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/revocation"
	"github.com/emas/emas/internal/token"
	"github.com/emas/emas/internal/uri"
	feedv1 "github.com/emas/emas/proto/emas/feed/v1"
)

// A Mode is how a guard is deployed, as receipts show it.
type Mode string

// The modes.
const (
	Middleware  Mode = "middleware"
	Gateway     Mode = "gateway"
	ForwardAuth Mode = "forward-auth"
)

// Config is the public guard.Config and a mode.
type Config struct {
	Issuer       string
	ClientID     string
	ClientSecret string
	HTTPClient   *http.Client
	Logger       *slog.Logger
	Name         string
	Mode         Mode
}

// timing is not constant, so that tests need not wait.
type timing struct {
	silence time.Duration // without a heartbeat for this long, refuse everything
	stall   time.Duration // without a message for this long, reconnect
	sweep   time.Duration // how often open calls are checked for expiry
	relist  time.Duration // how long a pinned server's tool list is believed
}

// Heartbeats come at least every five seconds, so a stall is two missed in a row.
var standardTiming = timing{silence: 30 * time.Second, stall: 12 * time.Second, sweep: time.Second, relist: 5 * time.Second}

// A Guard enforces the policy of one MCP server.
type Guard struct {
	issuer string
	mode   Mode
	log    *slog.Logger
	timing timing
	feed   *feedClient

	state    atomic.Pointer[state]
	cutoffs  revocation.Set
	verifier *token.Verifier
	proofs   dpop.Checker

	open      openCalls
	sessions  sessionKey
	limits    rateLimits
	tools     liveTools
	usage     tally
	strangers *rate.Limiter // of log lines about callers with no token of ours

	stop    context.CancelFunc
	running sync.WaitGroup
}

// New checks the configuration and starts to follow the feed.
func New(cfg Config) (*Guard, error) { return start(cfg, standardTiming) }

func start(cfg Config, t timing) (*Guard, error) {
	if _, err := uri.ParseSecure(cfg.Issuer); err != nil {
		return nil, fmt.Errorf("the issuer %q %w", cfg.Issuer, err)
	}
	server, ok := strings.CutPrefix(cfg.ClientID, policy.ServerIDPrefix)
	if !ok || cfg.ClientSecret == "" {
		return nil, errors.New("a guard needs the client id (srv_NAME) and secret that `emas servers credential NAME` prints")
	}
	host, _ := os.Hostname() // the name is only a label
	self := &feedv1.Guard{Id: rand.Text(), Name: cmp.Or(cfg.Name, host), Mode: string(cfg.Mode)}
	ctx, stop := context.WithCancel(context.Background())
	g := &Guard{
		issuer:    cfg.Issuer,
		mode:      cfg.Mode,
		log:       cmp.Or(cfg.Logger, slog.Default()).With("server", server),
		timing:    t,
		feed:      newFeedClient(cfg, self),
		verifier:  token.NewVerifier(cfg.Issuer),
		open:      openCalls{calls: map[*call]struct{}{}},
		sessions:  newSessionKey(cfg.ClientSecret),
		limits:    rateLimits{buckets: newBuckets()},
		tools:     liveTools{lists: newToolLists()},
		usage:     tally{rows: map[usageKey]*feedv1.Usage{}, features: map[string]bool{}},
		strangers: rate.NewLimiter(50, 500),
		stop:      stop,
	}
	g.state.Store(&state{replaced: make(chan struct{})})
	g.running.Go(func() { g.follow(ctx) })
	g.running.Go(func() { g.confirm(ctx) })
	g.running.Go(func() { g.patrol(ctx) })
	g.running.Go(func() { g.reportUsage(ctx) })
	return g, nil
}

// ErrRejected marks a failure that waiting will not cure.
var ErrRejected = errors.New("the guard cannot follow the feed")

var errClosed = errors.New("the guard is closed")

// Status returns nil if the guard can judge requests, and otherwise why not.
func (g *Guard) Status() error { return g.state.Load().check(time.Now()) }

// Ready waits until [Guard.Status] is nil or [ErrRejected], or the guard is closed.
func (g *Guard) Ready(ctx context.Context) error {
	for {
		s := g.state.Load()
		err := s.check(time.Now())
		if err == nil || errors.Is(err, ErrRejected) || errors.Is(err, errClosed) {
			return err
		}
		select {
		case <-s.replaced:
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", ctx.Err(), err)
		}
	}
}

// Resource returns the server's URL, or nil before the first snapshot. The
// caller must not change it.
func (g *Guard) Resource() *url.URL {
	if r := g.state.Load().rules; r != nil {
		return r.resource
	}
	return nil
}

// Close stops following the feed and ends the open calls.
func (g *Guard) Close() {
	g.stop()
	g.running.Wait()
	g.sweep()
}
