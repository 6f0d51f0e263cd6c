package authz

import (
	"context"
	"errors"
	"net/http"
	"net/url"

	"github.com/emas/emas/internal/directory"
	"github.com/emas/emas/internal/grant"
	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/refusal"
	"github.com/emas/emas/internal/store"
)

type tokenResponse struct {
	AccessToken  string `json:"access_token"`
	TokenType    string `json:"token_type"`
	ExpiresIn    int64  `json:"expires_in"`
	Scope        string `json:"scope,omitzero"`
	RefreshToken string `json:"refresh_token,omitzero"`
}

// An exchange is one attempt at a token request, in one transaction.
type exchange struct {
	*Server
	*call
	tx     *store.Tx
	form   url.Values
	client *fositeClient

	presented grant.Presented
	access    *grant.Access
	// due is the session to check with the identity provider before another attempt.
	due       *directory.Session
	rechecked bool
}

// A grantType turns a token request into a request for access.
type grantType struct {
	policyName string
	// read loads what the request presents, before fosite looks at it.
	read func(*exchange) error
	// request says what is asked for, once fosite has accepted it.
	request func(*exchange, *grant.Request) error
}

var grantTypes = map[string]grantType{
	"authorization_code": {policy.AuthorizationCode, (*exchange).readCode, (*exchange).fromGrant},
	"refresh_token":      {policy.RefreshToken, (*exchange).readRefreshToken, (*exchange).fromGrant},
	"client_credentials": {policy.ClientCredentials, (*exchange).requireProof, (*exchange).forItself},
}

var errRecheckDue = errors.New("the person must be checked with their identity provider")

func (s *Server) token(c *call) error {
	form, client, err := s.clientForm(c)
	if err != nil {
		return err
	}
	name := form.Get("grant_type")
	kind, ok := grantTypes[name]
	switch {
	case name == "":
		return refusal.InvalidRequest.Say("The request has no grant_type.")
	case !ok:
		return refusal.UnsupportedGrantType.Say("The grant_type is not supported.")
	}
	if c.event.GrantType = kind.policyName; !client.client.MayUse(kind.policyName) {
		return refusal.UnauthorizedClient.Say("This client may not use this grant_type.").
			Because("it is not in the grant_types of the client's entry in policy, or of its document")
	}
	x := &exchange{Server: s, call: c, form: form, client: client}
	response, err := x.commit(kind)
	if errors.Is(err, errRecheckDue) {
		if err = s.Directory.Recheck(c.ctx, c.state, x.due); err == nil {
			x.rechecked = true
			response, err = x.commit(kind)
		}
	}
	if err != nil {
		return err
	}
	writeJSON(c.w, http.StatusOK, response)
	return nil
}

// commit runs the exchange until it commits. A refusal commits too, since it
// may have ended a grant.
func (x *exchange) commit(kind grantType) (response *tokenResponse, refused error) {
	err := x.Store.Update(x.ctx, func(tx *store.Tx) error {
		x.tx = tx
		if response, refused = x.run(kind); refusal.Final(refused) {
			return nil
		}
		return refused
	})
	if err != nil {
		return nil, err
	}
	return response, refused
}

func (x *exchange) run(kind grantType) (*tokenResponse, error) {
	if err := kind.read(x); err != nil {
		return nil, err
	}
	ctx := context.WithValue(x.client.into(x.ctx), exchangeKey{}, x)
	form := only(x.form, "grant_type", "code", "code_verifier", "redirect_uri", "refresh_token")
	accepted, err := x.oauth.NewAccessRequest(ctx, fositeRequest(form), noSession{})
	if err != nil {
		return nil, x.rejected(err)
	}

	request := &grant.Request{State: x.state, Client: x.client.client.Client}
	if request.Scopes, err = x.scopes(x.form); err != nil {
		return nil, err
	}
	if err := kind.request(x, request); err != nil {
		return nil, err
	}
	if x.access, err = x.Grants.Issue(x.tx, request, x.event); err != nil {
		return nil, x.denied(err)
	}

	issued, err := x.oauth.NewAccessResponse(ctx, accepted)
	if err != nil {
		return nil, fromFosite(err)
	}
	claims := x.access.Claims
	response := &tokenResponse{
		AccessToken: issued.GetAccessToken(), TokenType: "Bearer",
		ExpiresIn: claims.Expires - claims.IssuedAt, Scope: claims.Scope,
	}
	response.RefreshToken, _ = issued.GetExtra("refresh_token").(string)
	return response, nil
}

// rejected handles fosite's refusal, counting it against a code that is not yet spent.
func (x *exchange) rejected(err error) error {
	if g := x.presented.Grant; g != nil && g.Generation == 0 && x.presented.IsCode() {
		if err := x.Grants.FailCode(x.tx, g); err != nil {
			return err
		}
	}
	return fromFosite(err)
}

// denied turns policy's refusal into the one that makes a client sign in again.
func (x *exchange) denied(err error) error {
	refused := refusal.From(err)
	if refused.Code != refusal.AccessDenied && refused.Code != refusal.UnmetAuthentication {
		return err
	}
	if refused.Code == refusal.AccessDenied && x.presented.Grant != nil {
		if err := x.end("policy no longer permits it"); err != nil {
			return err
		}
	}
	return refused.Under(refusal.InvalidGrant)
}

// end ends the presented grant, unless that has been done.
func (x *exchange) end(reason string) error {
	if x.presented.Grant.Ended != "" {
		return nil
	}
	event := x.event
	event.Reason = reason
	return x.Grants.End(x.tx, x.presented.Grant, event)
}

func (x *exchange) readCode() error         { return x.readGrant("code", true) }
func (x *exchange) readRefreshToken() error { return x.readGrant("refresh_token", false) }

func (x *exchange) readGrant(parameter string, wantCode bool) (err error) {
	if !x.form.Has(parameter) {
		return refusal.InvalidRequest.Say("The request has no " + parameter + ".")
	}
	if x.presented, err = x.Grants.Present(x.tx, x.state, x.form.Get(parameter)); err != nil {
		return err
	}
	g := x.presented.Grant
	x.event.Grant, x.event.Person = g.ID, g.Person
	switch {
	case x.presented.IsCode() != wantCode:
		return grant.ErrOver.Because("a code was sent as a refresh token, or the other way round")
	case g.Client != x.client.GetID():
		return grant.ErrOver.Because("it was issued to another client, " + g.Client)
	}
	x.event.Actor = g.Person
	return nil
}

func (x *exchange) fromGrant(r *grant.Request) error {
	g := x.presented.Grant
	session, err := x.Grants.Session(x.tx, x.state, g)
	if err != nil {
		return err
	}
	x.event = session.Person.About(x.event)
	granted := x.state.Policy.ServerAt(g.Resource)
	if granted == nil {
		return grant.ErrOver.Because(g.Resource + " is no longer in policy")
	}
	if r.Server, err = x.server(x.form["resource"], granted); err != nil {
		return err
	}
	if r.Server != granted {
		return refusal.InvalidTarget.Say("The resource is not the server that this grant is for.").Because("the grant is for " + granted.Name)
	}
	if !x.rechecked && x.Directory.Due(session) {
		x.due = session
		return errRecheckDue
	}
	r.Person, r.Authentication, r.Grant = session.Person, session.SignIn.Authentication, g
	return x.Directory.Vouched(session)
}

func (x *exchange) requireProof() error {
	if !x.client.proven {
		return refusal.InvalidClient.Say("This grant_type needs a client with a secret or keys.").
			Because("make a secret with `emas clients secret " + x.client.client.Name + "`")
	}
	return nil
}

func (x *exchange) forItself(r *grant.Request) (err error) {
	r.Server, err = x.server(x.form["resource"], x.state.Policy.Server(r.Client.Doc.DefaultServer))
	return err
}
