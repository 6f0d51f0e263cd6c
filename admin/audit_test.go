package admin_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/need"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

func TestTheAuditLogTellsOnePersonsStory(t *testing.T) {
	e := withAdmins(t, emastest.Options{})
	e.EditPolicy(func(p *policyv1.Policy) { p.Servers[1].Scopes[0].Amr = []string{"hwk"} })
	sam, dana := emastest.Sam, as(e, emastest.Dana)
	first := e.Flow(sam, "scope", "tickets:write tickets:admin")
	tokens := first.Tokens()
	e.OK(e.Refresh(tokens.RefreshToken))
	e.Flow(sam).In(first.Browser).Code()
	e.Flow(sam, "scope", "tickets:admin").In(first.Browser).Open()
	e.Flow(sam, "resource", e.Wiki.URL).In(first.Browser).Open()
	_, err := dana.OffboardPerson(t.Context(), &adminv1.OffboardPersonRequest{User: sam.Email, Reason: "left"})
	e.Must(err)
	e.Refused(e.Refresh(tokens.RefreshToken), "invalid_grant")
	last := e.Flow(sam).Open().Text("ref")

	var story []*audit.Event
	id := e.Claims(tokens.AccessToken).Subject
	need.Eventually(t, "the last refusal is in the file", func() bool {
		found, err := audit.Search(t.Context(), []string{e.Config.Audit.File}, audit.Filter{Person: id}, "", 100)
		story = found.Events
		return err == nil && len(story) > 0 && story[0].Ref == last
	})
	slices.Reverse(story)
	const both = "[tickets:write tickets:admin]"
	want := []string{ // the client, server, scopes asked and granted, and roles | part of the reason
		"person.signed_in by self: cli tickets " + both + " [] []",
		"consent.given by self: cli tickets " + both + " [tickets:write] [support]",
		"token.issued by self: cli tickets [] [tickets:write] [support]",
		"token.issued by self: cli tickets [] [tickets:write] [support]",
		"consent.given by self: cli tickets [] [tickets:read] [support]",
		"request.refused by self: cli tickets [tickets:admin] [] [] | their roles (support) give tickets:read, tickets:write",
		"person.signed_in by self: cli wiki [] [] []",
		"request.refused by self: cli wiki [] [] [] | amr of wiki:read is not met",
		"person.blocked by another:   [] [] [] | left",
		"request.refused by self: cli tickets [] [] [] | blocked by admin",
		"request.refused by self: cli tickets [] [] [] | blocked by admin",
	}
	if len(story) != len(want) {
		t.Errorf("got %d events, want %d", len(story), len(want))
	}
	for i, event := range story {
		by := map[bool]string{true: "self", false: "another"}[event.Actor == id]
		got := fmt.Sprintf("%s by %s: %s %s %v %v %v", event.Type, by, event.Client, event.Server, event.Asked, event.Granted, event.Roles)
		facts, rule, _ := strings.Cut(want[min(i, len(want)-1)], " | ")
		if got != facts || !strings.Contains(event.Reason, rule) || event.Ref == "" || event.Actor == "" {
			t.Errorf("event %d is %s\n%+v", i, got, event)
		}
	}
}

func TestARetiredServerIsNoTypo(t *testing.T) {
	e := withAdmins(t, emastest.Options{})
	e.EditPolicy(func(p *policyv1.Policy) {
		p.Servers = append(p.Servers, &policyv1.Server{Name: "old", Resource: "https://mcp.acme.example/old", Scopes: []*policyv1.Scope{{Name: "old:read", Tools: []string{"get"}}}})
	})
	_, err := e.Admin.RevokeTokens(t.Context(), &adminv1.RevokeTokensRequest{Target: &adminv1.RevokeTokensRequest_Server{Server: "old"}})
	e.Must(err)
	e.EditPolicy(func(p *policyv1.Policy) { p.Servers = p.Servers[:len(p.Servers)-1] })
	longAgo := timestamppb.New(time.Unix(1, 0))
	if page, err := e.Admin.ListEvents(t.Context(), &adminv1.ListEventsRequest{Server: "old", Until: longAgo}); err != nil || len(page.Events) != 0 {
		t.Errorf("got %v, %v", page, err)
	}
	_, err = e.Admin.ListEvents(t.Context(), &adminv1.ListEventsRequest{Server: "odl", Until: longAgo})
	wantCode(t, "a server that never was", err, connect.CodeNotFound, "no server")
}
