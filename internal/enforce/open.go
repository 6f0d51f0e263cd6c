package enforce

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"
)

const pruneInterval = 10 * time.Minute

// openCalls are those that the server has not finished answering.
type openCalls struct {
	mu    sync.Mutex
	calls map[*call]struct{}
}

func (o *openCalls) add(c *call) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.calls[c] = struct{}{}
}

func (o *openCalls) remove(c *call) {
	c.reply.release()
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.calls, c)
}

func (o *openCalls) list() []*call {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Collect(maps.Keys(o.calls))
}

// sweep ends each open call that would be refused if it came now. When it
// returns, those callers can be sent nothing more from the server.
func (g *Guard) sweep() {
	for _, c := range g.open.list() {
		if _, refused := g.authorize(c, c.overrun()); refused != nil {
			c.reply.end(cutOff(refused))
		}
	}
}

// sweepTokens is sweep for when the rules have not changed, and costs the same whatever a call names.
func (g *Guard) sweepTokens() {
	for _, c := range g.open.list() {
		if _, _, refused := g.checkToken(c.token, c.overrun()); refused != nil {
			c.reply.end(cutOff(refused))
		}
	}
}

// endless reports whether the call is a stream that would never end by itself.
func (c *call) endless() bool {
	return c.request.Method == http.MethodGet || c.message.Method == "subscriptions/listen"
}

// Drain ends the endless streams, so that a shutdown need wait only for real
// work. Their clients reconnect.
func (g *Guard) Drain() {
	for _, c := range g.open.list() {
		if c.endless() {
			c.reply.end(unavailable(errClosed))
		}
	}
}

// patrol does what time alone calls for, until ctx ends.
func (g *Guard) patrol(ctx context.Context) {
	sweep, prune := time.Tick(g.timing.sweep), time.Tick(pruneInterval)
	for {
		select {
		case <-sweep:
			g.sweepTokens()
		case now := <-prune:
			g.cutoffs.Prune(now)
		case <-ctx.Done():
			return
		}
	}
}
