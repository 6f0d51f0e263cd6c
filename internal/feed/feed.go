// Package feed streams rules and revocations to the guards of MCP servers.
package feed

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"runtime"
	"slices"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/emas/emas/internal/journal"
	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/receipt"
	"github.com/emas/emas/internal/registry"
	"github.com/emas/emas/internal/revocation"
	feedv1 "github.com/emas/emas/proto/emas/feed/v1"
	"github.com/emas/emas/proto/emas/feed/v1/feedv1connect"
)

const (
	heartbeatInterval = 3 * time.Second
	// A guard that takes longer than this over one message is dropped.
	sendTimeout       = 10 * time.Second
	cutoffsPerMessage = 2000
)

// A Service is the FeedService.
type Service struct {
	Issuer   string
	Registry *registry.Registry
	Receipts receipt.Book
	Logger   *slog.Logger
	// Draining is closed to send every guard to another replica.
	Draining <-chan struct{}

	snapshots snapshots
}

// Handler returns the service's path and handler.
func (s *Service) Handler() (string, http.Handler) {
	path, handler := feedv1connect.NewFeedServiceHandler(s, connect.WithReadMaxBytes(1<<20), connect.WithCompressMinBytes(1<<20))
	return path, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Tells nginx not to hold messages back.
		w.Header().Set("X-Accel-Buffering", "no")
		ctx := context.WithValue(r.Context(), callKey{}, &call{r, http.NewResponseController(w)})
		handler.ServeHTTP(w, r.WithContext(ctx))
	})
}

type callKey struct{}

// A call is the HTTP exchange beneath an RPC.
type call struct {
	request    *http.Request
	connection *http.ResponseController
}

var (
	errCredential  = errors.New("the credential is not that of a server in policy; make one with `emas servers credential NAME`")
	errUnavailable = errors.New("emas cannot serve the feed just now")
)

// server returns the server whose credential the call has.
func (c *call) server(state *registry.State) (*policy.Server, error) {
	id, secret, _ := c.request.BasicAuth()
	id, _ = url.QueryUnescape(id) // a bad escape leaves no id
	if server := state.AuthenticateServer(id, secret); server != nil {
		return server, nil
	}
	return nil, connect.NewError(connect.CodeUnauthenticated, errCredential)
}

// Watch implements the RPC.
func (s *Service) Watch(ctx context.Context, r *feedv1.WatchRequest, stream *connect.ServerStream[feedv1.WatchResponse]) error {
	w := &watcher{Service: s, call: ctx.Value(callKey{}).(*call), stream: stream}
	// The stream outlives the listener's time limit for reading a request.
	if err := w.connection.SetReadDeadline(time.Time{}); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if err := w.enrol(ctx, r.Guard); err != nil {
		return err
	}
	heartbeat := time.NewTicker(heartbeatInterval)
	defer heartbeat.Stop()
	w.position = s.Registry.Journal.Latest()
	for err := w.beat(ctx); ; {
		if err != nil {
			return err
		}
		select {
		case <-w.position.Ready():
			err = w.update(false)
		case <-heartbeat.C:
			err = w.beat(ctx)
		case <-s.Draining:
			return connect.NewError(connect.CodeUnavailable, errUnavailable)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// A watcher is one guard's stream.
type watcher struct {
	*Service
	*call
	stream   *connect.ServerStream[feedv1.WatchResponse]
	position *journal.Position

	// What the guard has been sent.
	revision uint64
	rules    *feedv1.Rules
	told     *policy.Server // whose concerns decided its cutoffs
	approval uint64         // the revision that approved the tools in rules
}

// beat vouches that the guard is up to date, which takes a read of the store.
func (w *watcher) beat(ctx context.Context) error {
	if _, err := w.Registry.Current(ctx); err != nil {
		return connect.NewError(connect.CodeUnavailable, errUnavailable)
	}
	return w.update(true)
}

// update sends whatever has changed for this guard's server.
func (w *watcher) update(evenIfEmpty bool) error {
	var cutoffs []revocation.Cutoff
	var receipts []journal.Receipt
	for ready(w.position) {
		var entry journal.Entry
		entry, w.position = w.position.Next()
		cutoffs, receipts = append(cutoffs, entry.Cutoffs...), append(receipts, entry.Receipt)
	}
	state := w.Registry.Cached()
	server, err := w.server(state) // every time, so that a replaced credential stops working
	if err != nil {
		return err
	}
	moved := w.told == nil || server.Resource != w.told.Resource
	if moved {
		receipts = w.Registry.Journal.RecentReceipts() // before the snapshot, which must cover them
	}
	// A new policy may make other servers' cutoffs this one's concern.
	if moved || server.HasNewCallers(w.told) {
		shared := w.snapshots.take(w.Registry.Journal)
		defer runtime.KeepAlive(shared) // for the next guard, while this one is being sent it
		cutoffs = shared.cutoffs
	}
	w.told = server
	concerns := func(c revocation.Cutoff) bool { return state.Policy.Concerns(server, c.Target.Server) }

	message := &feedv1.WatchResponse{}
	for _, r := range receipts {
		if r.ID != "" && state.Policy.Concerns(server, r.Server) {
			message.Receipts = append(message.Receipts, r.ID)
		}
	}
	if state.Revision != w.revision {
		rules := &feedv1.Rules{Issuer: w.Issuer, Jwks: state.Keys.JWKS, Policy: state.Policy.ForGuard(server)}
		if rules.ApprovedTools, err = w.approvedTools(state, server); err != nil {
			return err
		}
		if w.revision = state.Revision; !proto.Equal(rules, w.rules) {
			w.rules, message.Rules = rules, rules
		}
	}
	if message.Rules == nil && len(message.Receipts) == 0 && !evenIfEmpty && !slices.ContainsFunc(cutoffs, concerns) {
		return nil
	}
	return w.send(message, cutoffs, concerns)
}

func ready(p *journal.Position) bool {
	select {
	case <-p.Ready():
		return true
	default:
		return false
	}
}

// send sends the message with the cutoffs that concern the guard, in as many parts as they need.
func (w *watcher) send(message *feedv1.WatchResponse, cutoffs []revocation.Cutoff, concerns func(revocation.Cutoff) bool) error {
	receipts := message.Receipts // they go with the last part, when all is in force
	message.Receipts = nil
	for _, c := range cutoffs {
		if !concerns(c) {
			continue
		}
		if message.More = len(message.Cutoffs) == cutoffsPerMessage; message.More {
			if err := w.sendPart(message); err != nil {
				return err
			}
			message = &feedv1.WatchResponse{}
		}
		message.Cutoffs = append(message.Cutoffs, c.Proto())
	}
	message.Receipts = receipts
	return w.sendPart(message)
}

func (w *watcher) sendPart(message *feedv1.WatchResponse) error {
	if err := w.connection.SetWriteDeadline(time.Now().Add(sendTimeout)); err != nil {
		return err
	}
	return w.stream.Send(message)
}
