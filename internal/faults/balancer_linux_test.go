package faults

import (
	"context"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/emas/emas/internal/sandbox"
	"github.com/emas/emas/proto/emas/feed/v1/feedv1connect"
)

// A balancer sends each request to the next replica that is ready. It is never
// sticky and never retries, so it hides nothing.
type balancer struct {
	*httptest.Server
	stalled atomic.Bool // the feed's messages are held back

	mu      sync.Mutex
	ready   []string
	turn    int
	feeds   context.Context
	cutFeed context.CancelFunc
}

func newBalancer(t *testing.T) *balancer {
	b := &balancer{}
	b.setFeedCut(false)
	proxy := &httputil.ReverseProxy{
		Transport: &http.Transport{MaxIdleConnsPerHost: 32}, ErrorLog: log.New(io.Discard, "", 0), FlushInterval: -1,
		Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", b.next() },
	}
	b.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == feedv1connect.FeedServiceWatchProcedure {
			ctx, cancel := context.WithCancel(r.Context())
			defer cancel()
			b.mu.Lock()
			defer context.AfterFunc(b.feeds, cancel)()
			b.mu.Unlock()
			w, r = stalling{w, b}, r.WithContext(ctx)
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(func() {
		b.stalled.Store(false)
		b.Close()
	})
	return b
}

func (b *balancer) next() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.turn++; len(b.ready) == 0 {
		return ""
	}
	return b.ready[b.turn%len(b.ready)]
}

func (b *balancer) uses(addr string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Contains(b.ready, addr)
}

// watch follows a replica's /readyz until ctx ends.
func (b *balancer) watch(ctx context.Context, addr string) {
	for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		reply, err := sandbox.Do(ctx, http.MethodGet, "http://"+addr+"/readyz", "")
		b.mu.Lock()
		b.ready = slices.DeleteFunc(b.ready, func(a string) bool { return a == addr })
		if err == nil && reply.Status == http.StatusOK {
			b.ready = append(b.ready, addr)
			slices.Sort(b.ready)
		}
		b.mu.Unlock()
	}
}

// setFeedCut ends the feed's streams and all new ones, or lets them through again.
func (b *balancer) setFeedCut(cut bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if cut {
		b.cutFeed()
	} else {
		b.feeds, b.cutFeed = context.WithCancel(context.Background())
	}
}

type stalling struct {
	http.ResponseWriter
	balancer *balancer
}

func (s stalling) Write(p []byte) (int, error) {
	for s.balancer.stalled.Load() {
		time.Sleep(10 * time.Millisecond)
	}
	return s.ResponseWriter.Write(p)
}

func (s stalling) Unwrap() http.ResponseWriter { return s.ResponseWriter }
