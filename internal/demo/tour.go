package demo

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/oauth2"

	"github.com/emas/emas/idp/idptest"
	"github.com/emas/emas/internal/sandbox"
	"github.com/emas/emas/metadata"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

// A Step is one stop of the tour, and what was seen there.
type Step struct {
	Title string `json:"title"`
	Saw   string `json:"saw"`
}

// A stop runs one step, and says what it saw.
type stop struct {
	title string
	run   func() (saw string, err error)
}

// A tour is Dana's afternoon with the official MCP Go SDK client.
type tour struct {
	*Demo
	ctx     context.Context
	browser *sandbox.Browser
	oauth   *auth.AuthorizationCodeHandler // for tickets
	session *mcp.ClientSession
	token   *oauth2.Token // her latest for tickets
}

// Tour reports each step as it holds, and stops at the first that does not.
func (d *Demo) Tour(ctx context.Context, report func(Step)) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	t := &tour{Demo: d, ctx: ctx, browser: sandbox.NewBrowser(dana.Subject)}
	defer func() {
		if t.session != nil {
			_ = t.session.Close()
		}
	}()
	stops := []stop{
		{"The tickets server turns away a caller with no token", t.discover},
		{"Dana's client finds emas, and she signs in at the company's identity provider", t.signIn},
		{"It calls a read tool", t.read},
		{"A write tool needs more, so the client steps up", t.stepUp},
		{"Her tickets token is useless at the wiki", t.wrongServer},
		{"She connects to the wiki without signing in again", t.secondServer},
		{"Her roles don't include payroll", t.noRole},
		{"Noor's managed client reaches the wiki on the identity provider's word, with no page at emas", t.consentFree},
		{"An admin revokes Dana, and her unexpired token stops working", t.revoke},
		{"Her refresh token is dead too", t.refresh},
	}
	for _, step := range slices.Concat(stops, t.offboardingSteps()) {
		saw, err := step.run()
		if err != nil {
			return fmt.Errorf("%s: %w", step.title, err)
		}
		report(Step{step.title, saw})
	}
	return nil
}

// expect returns an error unless a request succeeded and had that status.
func expect(status int, reply *sandbox.Reply, err error) error {
	if err == nil && reply.Status != status {
		return fmt.Errorf("wanted HTTP %d, but got %v", status, reply)
	}
	return err
}

func (t *tour) discover() (string, error) {
	reply, err := sandbox.Do(t.ctx, http.MethodPost, t.tickets.URL, "")
	if err := expect(http.StatusUnauthorized, reply, err); err != nil {
		return "", err
	}
	return "401 " + reply.Header.Get("WWW-Authenticate"), nil
}

func (t *tour) connect(server *sandbox.MCPServer) (*auth.AuthorizationCodeHandler, *mcp.ClientSession, error) {
	oauth, err := sandbox.SignInHandler(t.agentID, t.browser)
	if err != nil {
		return nil, nil, err
	}
	session, err := sandbox.Connect(t.ctx, server.URL, oauth)
	return oauth, session, err
}

// holds checks the scope of the client's token for tickets.
func (t *tour) holds(want string) error {
	source, err := t.oauth.TokenSource(t.ctx)
	if err != nil {
		return err
	}
	if t.token, err = source.Token(); err == nil && t.token.Extra("scope") != want {
		return fmt.Errorf("wanted the scope %q, but got %q", want, t.token.Extra("scope"))
	}
	return err
}

func (t *tour) signIn() (saw string, err error) {
	if t.oauth, t.session, err = t.connect(t.tickets); err != nil {
		return "", err
	}
	if err := t.holds("tickets:read"); err != nil {
		return "", err
	}
	return fmt.Sprintf("a token for tickets only, with tickets:read, good for %v", time.Until(t.token.Expiry).Round(time.Minute)), nil
}

func (t *tour) read() (string, error) { return sandbox.CallTool(t.ctx, t.session, "search_tickets") }

func (t *tour) stepUp() (string, error) {
	reply, err := sandbox.CallWith(t.ctx, t.tickets.URL, "create_ticket", t.token.AccessToken)
	if err := expect(http.StatusForbidden, reply, err); err != nil {
		return "", err
	}
	if challenge := reply.Header.Get("WWW-Authenticate"); !strings.Contains(challenge, "insufficient_scope") {
		return "", fmt.Errorf("the challenge was %q", challenge)
	}
	result, err := sandbox.CallTool(t.ctx, t.session, "create_ticket")
	if err != nil {
		return "", err
	}
	return "403 insufficient_scope, consent to tickets:write, then " + result, t.holds("tickets:read tickets:write")
}

func (t *tour) wrongServer() (string, error) {
	reply, err := sandbox.CallWith(t.ctx, t.wiki.URL, "search_wiki", t.token.AccessToken)
	if err := expect(http.StatusUnauthorized, reply, err); err != nil {
		return "", err
	}
	return "401 from the wiki", nil
}

func (t *tour) secondServer() (string, error) {
	trips := t.IdP.Requests(idptest.Authorize)
	_, session, err := t.connect(t.wiki)
	if err != nil {
		return "", err
	}
	defer session.Close()
	if t.IdP.Requests(idptest.Authorize) != trips {
		return "", errors.New("she was sent to the identity provider again")
	}
	return sandbox.CallTool(t.ctx, session, "search_wiki")
}

func (t *tour) noRole() (string, error) {
	_, _, err := t.connect(t.payroll)
	page, refused := errors.AsType[*sandbox.Page](err)
	if !refused || page.Status != http.StatusForbidden {
		return "", errors.Join(errors.New("wanted a refusal page"), err)
	}
	explained, err := t.Admin.GetEvent(t.ctx, &adminv1.GetEventRequest{Ref: page.Text("ref")})
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("a page that says why and whom to ask; by its reference, an admin sees: %s", explained.Event.Reason), nil
}

// timeRefusal checks that a token works, takes it away, and returns how long
// after that began the server first refused it.
func (t *tour) timeRefusal(server *sandbox.MCPServer, tool, token string, takeAway func() error) (string, error) {
	reply, err := sandbox.CallWith(t.ctx, server.URL, tool, token)
	if err := expect(http.StatusOK, reply, err); err != nil {
		return "", err
	}
	start := time.Now()
	if err := takeAway(); err != nil {
		return "", err
	}
	// A call that is under way when the revocation lands is cut off, so only a 401 ends the wait.
	for (err != nil || reply.Status != http.StatusUnauthorized) && time.Since(start) < 5*time.Second {
		reply, err = sandbox.CallWith(t.ctx, server.URL, tool, token)
	}
	return fmt.Sprintf("%.1f ms", time.Since(start).Seconds()*1000), expect(http.StatusUnauthorized, reply, err)
}

func (t *tour) revoke() (string, error) {
	took, err := t.timeRefusal(t.tickets, "search_tickets", t.token.AccessToken, func() error {
		_, err := t.Admin.RevokePerson(t.ctx, &adminv1.RevokePersonRequest{User: dana.Email})
		return err
	})
	return "401 from the tickets server, " + took + " after the revocation was sent", err
}

func (t *tour) refresh() (string, error) {
	reply, err := sandbox.PostForm(t.ctx, t.Issuer+metadata.TokenPath,
		url.Values{"grant_type": {"refresh_token"}, "refresh_token": {t.token.RefreshToken}, "client_id": {t.agentID}})
	if err := expect(http.StatusBadRequest, reply, err); err != nil {
		return "", err
	}
	if reply.Error != "invalid_grant" {
		return "", fmt.Errorf("wanted invalid_grant, but got %v", reply)
	}
	return "400 invalid_grant", nil
}
