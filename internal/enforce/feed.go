package enforce

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"connectrpc.com/connect"
	"github.com/cenkalti/backoff/v7"

	"github.com/emas/emas/internal/revocation"
	feedv1 "github.com/emas/emas/proto/emas/feed/v1"
	"github.com/emas/emas/proto/emas/feed/v1/feedv1connect"
)

// maxFeedMessage fits the largest policy with its keys and digests.
const maxFeedMessage = 64 << 20

type feedClient struct {
	rpc           feedv1connect.FeedServiceClient
	http          *http.Client
	authorization string
	self          *feedv1.Guard
	receipts      chan []string // in force, and not yet confirmed
}

func newFeedClient(cfg Config, self *feedv1.Guard) *feedClient {
	// Only the transport is taken: a time-out would cut the stream, and the
	// credential must not follow a redirect.
	client := &http.Client{
		Transport:     cmp.Or(cfg.HTTPClient, http.DefaultClient).Transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	credential := url.QueryEscape(cfg.ClientID) + ":" + url.QueryEscape(cfg.ClientSecret)
	return &feedClient{
		rpc:           feedv1connect.NewFeedServiceClient(client, cfg.Issuer, connect.WithReadMaxBytes(maxFeedMessage)),
		http:          client,
		authorization: "Basic " + base64.StdEncoding.EncodeToString([]byte(credential)),
		self:          self,
		receipts:      make(chan []string, 4096),
	}
}

func (f *feedClient) withCredential(ctx context.Context) context.Context {
	ctx, call := connect.NewClientContext(ctx)
	call.RequestHeader().Set("Authorization", f.authorization)
	return ctx
}

func newBackOff() *backoff.ExponentialBackOff {
	b := backoff.NewExponentialBackOff()
	b.InitialInterval, b.MaxInterval = 50*time.Millisecond, 2*time.Second
	return b
}

// follow keeps the feed open until ctx ends. It alone replaces the state.
func (g *Guard) follow(ctx context.Context) {
	defer g.update(func(s *state) { s.until, s.failure = time.Time{}, errClosed })
	pause := newBackOff()
	for {
		began := time.Now()
		err := g.watch(ctx)
		if ctx.Err() != nil {
			return
		}
		if previous := g.state.Load().failure; previous == nil || previous.Error() != err.Error() {
			g.log.Warn("the feed is down; retrying", "error", err)
		}
		g.update(func(s *state) { s.failure = err })
		// Only a stream that lasted earns a quick retry, since each try costs a snapshot.
		if time.Since(began) > pause.MaxInterval {
			pause.Reset()
		}
		select {
		case <-time.After(pause.NextBackOff()):
		case <-ctx.Done():
			return
		}
	}
}

func (g *Guard) update(change func(*state)) {
	old := g.state.Load()
	next := *old
	next.replaced = make(chan struct{})
	change(&next)
	g.state.Store(&next)
	close(old.replaced)
}

var errStalled = errors.New("the feed has stalled; check that no proxy buffers it")

// watch applies one stream's messages, and returns why it ended.
func (g *Guard) watch(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(g.timing.stall, func() { cancel(errStalled) })
	defer watchdog.Stop()

	stream, err := g.feed.rpc.Watch(g.feed.withCredential(ctx), &feedv1.WatchRequest{Guard: g.feed.self})
	if err == nil {
		var pending batch
		for err == nil && stream.Receive() {
			watchdog.Reset(g.timing.stall)
			err = g.apply(stream.Msg(), &pending)
		}
		err = cmp.Or(err, stream.Err(), errors.New("the issuer ended the feed"))
		cancel(nil)
		_ = stream.Close()
	}
	switch code := connect.CodeOf(err); {
	case errors.Is(context.Cause(ctx), errStalled):
		// HTTP/2 would put the next stream on the same dead connection.
		g.feed.http.CloseIdleConnections()
		return errStalled
	case code == connect.CodeUnauthenticated || code == connect.CodePermissionDenied:
		return fmt.Errorf("%w: the issuer refused its credential; make a new one with `emas servers credential NAME` (%w)", ErrRejected, err)
	}
	return err
}

// A batch is what has arrived since the last message that left the guard up to date.
type batch struct {
	rules    *rules
	receipts []string
	cutoffs  bool
}

func (g *Guard) apply(message *feedv1.WatchResponse, pending *batch) error {
	// Cutoffs only take access away, so they need not wait for the rest. They
	// are kept across snapshots, in case the issuer's store has lost one.
	for _, cutoff := range message.Cutoffs {
		g.cutoffs.Add(revocation.FromProto(cutoff))
		pending.cutoffs = true
	}
	pending.receipts = append(pending.receipts, message.Receipts...)
	if message.Rules != nil {
		var err error
		if pending.rules, err = compileRules(message.Rules, g.issuer); err != nil {
			// The old rules are known to be out of date.
			g.update(func(s *state) { s.until = time.Time{} })
			return fmt.Errorf("%w: %w", ErrRejected, err)
		}
	}
	if message.More {
		return nil
	}
	old := g.state.Load()
	current := cmp.Or(pending.rules, old.rules)
	if current == nil {
		return errors.New("the feed's snapshot has no rules")
	}
	if old.rules == nil || old.failure != nil {
		g.log.Info("following the feed", "resource", current.server.Resource)
	}
	g.update(func(s *state) { s.rules, s.until, s.failure = current, time.Now().Add(g.timing.silence), nil })
	if pending.rules != nil {
		g.sweep()
	} else if pending.cutoffs {
		g.sweepTokens()
	}
	g.queueReceipts(pending.receipts)
	*pending = batch{}
	return nil
}
