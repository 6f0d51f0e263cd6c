package enforce

import (
	"cmp"
	"log/slog"
	"net/http"
	"strings"
	"time"
)

// audit counts the call and logs its one event, which holds no token, argument or result.
func (g *Guard) audit(c *call) {
	if c.claims == nil && !g.strangers.Allow() {
		return
	}
	g.usage.count(c)
	attrs := make([]slog.Attr, 0, 16)
	add := func(key, value string) {
		const longest = 512
		if value != "" {
			attrs = append(attrs, slog.String(key, value[:min(len(value), longest)]))
		}
	}
	outcome, status, why := c.outcome()
	add("outcome", outcome)
	add("method", cmp.Or(c.message.Method, c.request.Method))
	if len(c.targets) > 0 {
		add(string(c.targets[0].Kind), c.targets[0].label())
	}
	if c.claims != nil {
		add("subject", c.claims.Subject)
		add("email", c.claims.Email)
		add("client_id", c.claims.ClientID)
		add("token_id", c.claims.ID)
	}
	if why != nil {
		add("reference", why.data.Reference)
		add("reason", why.message)
		add("detail", why.detail)
	}
	if c.reply != nil {
		add("sampling_refused", c.reply.samplingReference)
	}
	add("trace_id", traceID(cmp.Or(c.message.Traceparent, c.request.Header.Get("Traceparent"))))
	add("remote", c.request.RemoteAddr)
	attrs = append(attrs, slog.Int("status", status), slog.Int64("duration_ms", time.Since(c.began).Milliseconds()))

	// The record is built here because a Logger would also look up its caller.
	if ctx, handler := c.request.Context(), g.log.Handler(); handler.Enabled(ctx, slog.LevelInfo) {
		record := slog.NewRecord(time.Now(), slog.LevelInfo, "mcp call", 0)
		record.AddAttrs(attrs...)
		_ = handler.Handle(ctx, record)
	}
}

func (c *call) outcome() (outcome string, status int, why *refusal) {
	status = http.StatusOK
	if c.reply != nil {
		status, why = c.reply.outcome()
	}
	switch {
	case c.refusal != nil && c.refusal != why:
		return "refused", c.refusal.status, c.refusal
	case why != nil:
		return "ended", cmp.Or(status, why.status), why
	}
	return "allowed", status, nil
}

// traceID returns the second field of a W3C traceparent.
func traceID(traceparent string) string {
	_, rest, _ := strings.Cut(traceparent, "-")
	if id, _, _ := strings.Cut(rest, "-"); len(id) == 32 {
		return id
	}
	return ""
}
