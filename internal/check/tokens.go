package check

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/emas/emas/internal/finding"
	"github.com/emas/emas/internal/probe"
	"github.com/emas/emas/internal/token"
)

// withTokens goes on only if a sound token works, since a server that refuses
// everything would otherwise pass.
func (c *Check) withTokens(ctx context.Context) error {
	sound, claims, err := c.Tokens.Issue(ctx, "to check the server", nil)
	if err != nil {
		return err
	}
	client := c.client(c.Key.Present(sound))
	c.oldTransport(ctx, client)
	revision := probe.Revisions[1]
	if session, err := client.Connect(ctx); err == nil {
		c.pass("valid_token", "a sound token is accepted")
		revision = session.Revision
		c.protocol(ctx, client, session)
		session.Close(ctx)
	} else if statusOf(err) == http.StatusForbidden {
		c.add("valid_token", finding.Warn, "a token with no scope gets 403, so the protocol and the tools cannot be seen", useGuard+"let any valid token discover and list")
	} else {
		c.add("valid_token", finding.Fail, fmt.Sprintf("a sound token did not work: %.300v", err), useGuard+"verify tokens with the keys of "+c.Issuer)
		return nil
	}

	// A signature that is well formed, but over other claims.
	signature := sound[strings.LastIndex(sound, "."):]
	for _, test := range []struct {
		topic, what, fix string
		flaw             func(*token.Claims)
	}{
		{"signature", "a token with a wrong signature", "verify each token's signature", nil},
		// The audience is no real server, at which this one could use the token.
		{"audience", "a token for another server", "require aud to be exactly " + c.Server.Resource, func(t *token.Claims) { t.Audience = c.Issuer + "/probe/another-server" }},
		{"expiry", "an expired token", "refuse a token after its exp", func(t *token.Claims) { t.IssuedAt, t.Expires = t.IssuedAt-3600, t.Expires-3600 }},
	} {
		flawed, _, err := c.Tokens.Issue(ctx, "to see the server refuse "+test.what, test.flaw)
		if err != nil {
			return err
		}
		if test.flaw == nil {
			flawed = flawed[:strings.LastIndex(flawed, ".")] + signature
		}
		c.judge(test.topic, test.what, test.fix, c.try(ctx, flawed, revision))
	}

	if err := c.Tokens.Revoke(ctx, claims); err != nil {
		return err
	}
	revoked := time.Now()
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 500*time.Millisecond) {
		err, waited := c.try(ctx, sound, revision), time.Since(revoked)
		if statusOf(err) == http.StatusUnauthorized || waited > c.Patience || ctx.Err() != nil {
			c.judge("revocation", fmt.Sprintf("a token revoked %d ms earlier", waited.Milliseconds()), "introspect each token", err)
			return nil //nolint:nilerr // the server's answer is the finding
		}
		time.Sleep(pause)
	}
}

// try returns nil if the token opens a session.
func (c *Check) try(ctx context.Context, raw, revision string) error {
	session, err := c.client(c.Key.Present(raw)).Open(ctx, revision)
	if err == nil {
		session.Close(ctx)
	}
	return err
}

func statusOf(err error) int {
	if refusal, ok := errors.AsType[probe.Refusal](err); ok {
		return refusal.Status
	}
	return 0
}

func (c *Check) judge(topic, what, fix string, outcome error) {
	switch {
	case outcome == nil:
		c.add(topic, finding.Fail, what+" is accepted", useGuard+fix)
	case statusOf(outcome) == http.StatusUnauthorized:
		c.pass(topic, what+" gets 401")
	default:
		c.add(topic, finding.Fail, fmt.Sprintf("%s does not get 401: %.300v", what, outcome), useGuard+fix+", and answer 401")
	}
}
