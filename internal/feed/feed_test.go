package feed_test

import (
	"errors"
	"net/http"
	"net/url"
	"testing"

	"connectrpc.com/connect"

	"github.com/emas/emas/internal/bench/crowd"
	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/metadata"
	feedv1 "github.com/emas/emas/proto/emas/feed/v1"
	"github.com/emas/emas/proto/emas/feed/v1/feedv1connect"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

func TestASnapshotIsSentOnlyWhenAGuardLacksCutoffs(t *testing.T) {
	t.Parallel()
	const people = 2001 // two messages
	e := emastest.Start(t, emastest.Options{})
	e.Must(errors.Join(e.Stop(), crowd.Size{People: people, Servers: 2, Revocations: people}.Fill(t.Context(), e.Config), e.Resume(t.Context())))
	e.OK(e.Post(metadata.RevokePath, url.Values{"client_id": {"cli"}, "token": {e.Flow(emastest.Dana, "resource", e.Wiki.URL).Tokens().RefreshToken}}))

	// watch returns a function that counts the cutoffs which come with the next rules.
	watch := func() func() int {
		ctx, call := connect.NewClientContext(t.Context())
		call.RequestHeader().Set("Authorization", emastest.Basic(e.Tickets.Credential.ClientId, e.Tickets.Credential.ClientSecret))
		stream, err := feedv1connect.NewFeedServiceClient(&http.Client{}, e.Issuer).Watch(ctx, &feedv1.WatchRequest{})
		e.Must(err)
		return func() (cutoffs int) {
			for rules := false; stream.Receive(); {
				cutoffs, rules = cutoffs+len(stream.Msg().Cutoffs), rules || stream.Msg().Rules != nil
				if rules && !stream.Msg().More {
					break
				}
			}
			e.Must(stream.Err())
			return cutoffs
		}
	}
	want := func(when string, got, want int) {
		t.Helper()
		if got != want {
			t.Errorf("%s: got %d cutoffs, want %d", when, got, want)
		}
	}
	next := watch()
	want("at first", next(), people)
	e.EditPolicy(func(p *policyv1.Policy) { p.Servers[0].Title = "Tickets" })
	want("after a new title", next(), 0)
	e.EditPolicy(func(p *policyv1.Policy) {
		p.Servers[0].Title, p.Servers[1].Calls = "Called", []*policyv1.Call{{Server: "tickets", Scopes: []string{"tickets:read"}}}
	})
	want("once the wiki may call, with its ended grant", next(), people+1)
	e.Revoke(emastest.Dana)
	want("for a later guard", watch()(), people+2)
}
