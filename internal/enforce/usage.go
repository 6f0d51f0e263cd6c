package enforce

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	feedv1 "github.com/emas/emas/proto/emas/feed/v1"
)

const (
	maxUsageRows = 20_000
	rowsPerCall  = 400
	longestTool  = 255
	// A new guard reports soon, and then ever less often.
	firstReport    = 250 * time.Millisecond
	reportInterval = 30 * time.Second
	lastReportWait = time.Second
)

// A tally counts what has been let through since the last report.
type tally struct {
	mu         sync.Mutex
	rows       map[usageKey]*feedv1.Usage
	features   map[string]bool
	incomplete bool
}

type usageKey struct{ subject, client, tool string }

func (t *tally) count(c *call) {
	if outcome, _, _ := c.outcome(); c.claims == nil || c.claims.IsProbe() || outcome == "refused" {
		return
	}
	key := usageKey{subject: c.claims.Subject, client: c.claims.ClientID}
	if c.message.Method == "tools/call" && len(c.message.Name) <= longestTool {
		key.tool = c.message.Name
	}
	t.add(key, 1, c.began.Unix())
}

func (t *tally) add(key usageKey, requests uint32, last int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	row := t.rows[key]
	if row == nil {
		if len(t.rows) >= maxUsageRows {
			t.incomplete = true
			return
		}
		row = &feedv1.Usage{Subject: key.subject, ClientId: key.client, Tool: key.tool}
		t.rows[key] = row
	}
	row.Requests, row.Last = row.Requests+requests, max(row.Last, last)
}

// deprecatedMethods are the messages from a server that show a feature in use.
var deprecatedMethods = map[string]string{"roots/list": "roots", "sampling/createMessage": "sampling", "notifications/message": "logging"}

func (t *tally) notice(feature string) {
	if feature != "" {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.features[feature] = true
	}
}

func (t *tally) take() *feedv1.ReportUsageRequest {
	t.mu.Lock()
	defer t.mu.Unlock()
	all := &feedv1.ReportUsageRequest{Usage: slices.Collect(maps.Values(t.rows)), Features: slices.Collect(maps.Keys(t.features)), Incomplete: t.incomplete}
	t.rows, t.features, t.incomplete = map[usageKey]*feedv1.Usage{}, map[string]bool{}, false
	return all
}

func (t *tally) giveBack(unsent *feedv1.ReportUsageRequest) {
	for _, row := range unsent.Usage {
		t.add(usageKey{row.Subject, row.ClientId, row.Tool}, row.Requests, row.Last)
	}
	for _, feature := range unsent.Features {
		t.notice(feature)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.incomplete = t.incomplete || unsent.Incomplete
}

// reportUsage sends the tally to the issuer until ctx ends, and once more then.
func (g *Guard) reportUsage(ctx context.Context) {
	for pause := firstReport; ; pause = min(2*pause, reportInterval) {
		select {
		case <-time.After(pause):
			if g.Status() == nil {
				g.sendUsage(ctx, g.usage.take(), reportInterval)
			}
		case <-ctx.Done():
			if rest := g.usage.take(); len(rest.Usage) > 0 {
				g.sendUsage(context.WithoutCancel(ctx), rest, lastReportWait)
			}
			return
		}
	}
}

func (g *Guard) sendUsage(ctx context.Context, all *feedv1.ReportUsageRequest, timeout time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for {
		n := min(len(all.Usage), rowsPerCall)
		part := &feedv1.ReportUsageRequest{Usage: all.Usage[:n], Features: all.Features, Incomplete: all.Incomplete}
		if _, err := g.feed.rpc.ReportUsage(g.feed.withCredential(ctx), part); err != nil {
			g.log.Debug("cannot report usage yet", "error", err)
			g.usage.giveBack(all)
			return
		}
		if all.Usage = all.Usage[n:]; len(all.Usage) == 0 {
			return
		}
	}
}
