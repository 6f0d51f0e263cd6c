package authz_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/emas/emas/idp/idptest"
	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/need"
	"github.com/emas/emas/internal/sandbox"
	"github.com/emas/emas/metadata"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

func TestRevokingAPersonReachesEverything(t *testing.T) {
	emastest.EachStore(t, func(t *testing.T, o emastest.Options) {
		e := emastest.Start(t, o)
		flow := e.Flow(dana)
		tickets := flow.Tokens()
		wiki := e.Flow(dana, "resource", e.Wiki.URL).In(flow.Browser).Tokens()
		pendingCode, consentPage := flow.Code(), flow.Open()
		colleague := e.Flow(sam).Tokens()
		e.Works(tickets.AccessToken)

		e.Revoke(dana)
		for _, tokens := range []*sandbox.Reply{tickets, wiki} {
			want(t, "active", e.Active(tokens.AccessToken), false)
			e.Dies(tokens.AccessToken)
			wantIn(t, e.Reason(e.Refused(e.Refresh(tokens.RefreshToken), "invalid_grant").Ref), "revoked at")
		}
		e.Refused(e.Token(flow.Redemption(pendingCode)), "invalid_grant")
		e.Works(e.OK(e.Refresh(colleague.RefreshToken)).AccessToken)

		// She may sign in again, but her cookie is no short cut, and nothing old revives.
		trips := e.IdP.Requests(idptest.Authorize)
		e.Works(flow.Tokens().AccessToken)
		want(t, "went to the identity provider", e.IdP.Requests(idptest.Authorize) > trips, true)
		page, err := flow.Browser.Press(t.Context(), consentPage, "allow")
		e.Must(err)
		want(t, "the old consent page", page.Status, http.StatusBadRequest)
		want(t, "active", e.Active(tickets.AccessToken), false)
		e.Refused(e.Refresh(tickets.RefreshToken), "invalid_grant")
	})
}

func TestEveryReplicaSeesAnAcknowledgedRevocation(t *testing.T) {
	t.Parallel()
	e := emastest.Start(t, emastest.Options{Redis: true})
	other := e.NewReplica()
	for range 10 {
		tokens := e.Flow(dana).Tokens()
		_, err := other.Admin.RevokePerson(t.Context(), &adminv1.RevokePersonRequest{User: strings.ToUpper(dana.Email)})
		e.Must(err)
		want(t, "active", e.Active(tokens.AccessToken), false)
		e.Dies(tokens.AccessToken)
	}
}

func TestRevocationEndpoint(t *testing.T) {
	e := start(t)
	revoke := func(client, token string) *sandbox.Reply {
		return e.Post(metadata.RevokePath, emastest.Edit(url.Values{}, "client_id", client, "token", token))
	}
	first := e.Flow(dana).Tokens()
	second := e.OK(e.Refresh(first.RefreshToken))

	e.OK(revoke("cli", "not a token"))
	e.Refused(revoke("cli", ""), "invalid_request")
	e.Refused(revoke("stranger", first.AccessToken), "invalid_client")
	e.Refused(revoke(e.AgentID, first.AccessToken), "invalid_grant")
	e.Refused(revoke(e.AgentID, second.RefreshToken), "invalid_grant")
	want(t, "active", e.Active(first.AccessToken), true)

	e.OK(revoke("cli", first.AccessToken))
	e.Dies(first.AccessToken)
	want(t, "its sibling is active", e.Active(second.AccessToken), true)

	e.OK(revoke("cli", first.RefreshToken)) // already rotated
	e.Dies(second.AccessToken)
	e.Refused(e.Refresh(second.RefreshToken), "invalid_grant")
	e.OK(revoke("cli", second.RefreshToken))
}

func TestOnlyItsServerOrClientMayIntrospectAToken(t *testing.T) {
	e := start(t)
	secret := e.ClientSecret("nightly")
	machine, person := e.OK(e.Token(e.MachineForm(secret))), e.Flow(dana).Tokens()
	tickets, wiki := e.Tickets.Credential, e.Wiki.Credential
	ask := func(token, authorization string) *sandbox.Reply {
		return e.Post(metadata.IntrospectPath, url.Values{"token": {token}}, "Authorization", authorization)
	}
	asTickets := emastest.Basic(tickets.ClientId, tickets.ClientSecret)
	wantIn(t, e.OK(ask(person.AccessToken, asTickets)).Body, `"active":true`, `"scope":"tickets:read"`, `"client_id":"cli"`, `"aud":"`+e.Tickets.URL)
	want(t, "its own client", e.OK(ask(machine.AccessToken, emastest.Basic("nightly", secret))).Active, true)
	for name, reply := range map[string]*sandbox.Reply{
		"another server":  ask(person.AccessToken, emastest.Basic(wiki.ClientId, wiki.ClientSecret)),
		"another client":  ask(person.AccessToken, emastest.Basic("nightly", secret)),
		"a refresh token": ask(person.RefreshToken, asTickets),
		"a changed token": ask(person.AccessToken[:len(person.AccessToken)-8]+"AAAAAAAA", asTickets),
	} {
		want(t, name, e.OK(reply).Body, `{"active":false}`)
	}
	for _, authorization := range []string{
		"", "Bearer " + person.AccessToken, emastest.Basic("cli", ""), emastest.Basic(tickets.ClientId, wiki.ClientSecret), emastest.Basic(tickets.ClientId, ""),
	} {
		e.Refused(ask(person.AccessToken, authorization), "invalid_client")
	}
	e.Refused(e.Token(e.MachineForm(tickets.ClientSecret, "client_id", tickets.ClientId)), "invalid_client")
}

func TestStoreOutageSignsNobodyOut(t *testing.T) {
	t.Parallel()
	e := emastest.Start(t, emastest.Options{Redis: true})
	secret, flow := e.ClientSecret("nightly"), e.Flow(dana)
	tokens := flow.Tokens()
	status := func(path string) int {
		reply, err := sandbox.Do(t.Context(), http.MethodGet, e.Issuer+path, "")
		e.Must(err)
		return reply.Status
	}

	e.Redis.Kill()
	e.Refused(e.Refresh(tokens.RefreshToken), "temporarily_unavailable")
	e.Refused(e.Token(e.MachineForm(secret)), "temporarily_unavailable")
	e.Refused(e.Post(metadata.RevokePath, url.Values{"client_id": {"cli"}, "token": {tokens.RefreshToken}}), "temporarily_unavailable")
	e.Refused(e.Post(metadata.IntrospectPath, e.MachineForm(secret, "token", tokens.AccessToken)), "temporarily_unavailable")
	want(t, "the sign-in page", flow.Open().Status, http.StatusServiceUnavailable)
	want(t, "/readyz", status("/readyz"), http.StatusServiceUnavailable)
	want(t, "/healthz", status("/healthz"), http.StatusOK)

	e.Redis.Start()
	need.Eventually(t, "emas is ready", func() bool { return status("/readyz") == http.StatusOK })
	e.Works(e.OK(e.Refresh(tokens.RefreshToken)).AccessToken)
}
