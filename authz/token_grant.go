package authz

import (
	"context"

	"github.com/ory/fosite"

	"github.com/emas/emas/internal/clients"
	"github.com/emas/emas/internal/grant"
	"github.com/emas/emas/internal/refusal"
)

// throughFosite lets fosite vet the request, then issues what fill asks for.
func (x *exchange) throughFosite(pipeline *fosite.Fosite, fill func(*grant.Request) error) (*tokenResponse, error) {
	ctx := context.WithValue(x.client.into(x.ctx), exchangeKey{}, x)
	form := only(x.form, "grant_type", "code", "code_verifier", "redirect_uri", "refresh_token")
	accepted, err := pipeline.NewAccessRequest(ctx, fositeRequest(form), noSession{})
	if err != nil {
		return nil, x.rejected(err)
	}
	r, err := x.request(x.client.client.Client)
	if err == nil {
		err = fill(r)
	}
	if err != nil {
		return nil, err
	}
	response, err := x.issue(r)
	if err != nil {
		return nil, err
	}
	issued, err := pipeline.NewAccessResponse(ctx, accepted)
	if err != nil {
		return nil, fromFosite(err)
	}
	response.RefreshToken, _ = issued.GetExtra("refresh_token").(string)
	if r.Server == x.state.Policy.Identity {
		var nonce string
		if x.presented.IsCode() {
			nonce = r.Grant.Nonce
		}
		response.IDToken, err = grant.IDToken(x.state, x.access.Claims, nonce)
	}
	return response, err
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

func (x *exchange) redeemCode() (*tokenResponse, error) { return x.redeem(x.oauth.code, "code") }
func (x *exchange) refresh() (*tokenResponse, error) {
	return x.redeem(x.oauth.refresh, "refresh_token")
}

func (x *exchange) redeem(pipeline *fosite.Fosite, parameter string) (_ *tokenResponse, err error) {
	if !x.form.Has(parameter) {
		return nil, refusal.InvalidRequest.Say("The request has no " + parameter + ".")
	}
	if x.presented, err = x.Grants.Present(x.tx, x.state, x.form.Get(parameter)); err != nil {
		return nil, err
	}
	if err := x.holdsGrant(parameter == "code"); err != nil {
		return nil, err
	}
	return x.throughFosite(pipeline, x.underGrant)
}

// holdsGrant checks that the sender is whom the presented grant was made for.
// It comes before a replay is acted on, so that nobody else can end the grant.
func (x *exchange) holdsGrant(wantCode bool) error {
	g := x.presented.Grant
	x.event.Grant, x.event.Person = g.ID, g.Person
	switch {
	case x.presented.IsCode() != wantCode:
		return grant.ErrOver.Because("a code was sent as a refresh token, or the other way round")
	case g.Client != x.client.GetID():
		return grant.ErrOver.Because("it was issued to another client, " + g.Client)
	case g.Proven && !x.client.proven:
		return clients.ErrAuthentication.Because("the client authenticated when it got this grant, and must again")
	case g.Key != "" && g.Key != x.key():
		return refusal.InvalidDPoPProof.Say("This grant is bound to a key. Send a DPoP proof signed with it.")
	}
	x.event.Actor = g.Person
	return nil
}

// underGrant asks for what the presented grant allows.
func (x *exchange) underGrant(r *grant.Request) (err error) {
	g := x.presented.Grant
	granted := x.state.Policy.ServerAt(g.Resource)
	if granted != nil {
		x.event.Server = granted.Name // so that a refusal is found under it
	}
	if err := x.asGrantor(r); err != nil {
		return err
	}
	if granted == nil || granted.External != nil {
		return grant.ErrOver.Because(g.Resource + " is no longer in policy")
	}
	if r.Server, err = x.server(x.form["resource"], granted); err != nil {
		return err
	}
	if r.Server != granted {
		return refusal.InvalidTarget.Say("The resource is not the server that this grant is for.").Because("the grant is for " + granted.Name)
	}
	if granted == x.state.Policy.Identity {
		r.Scopes = nil
	}
	r.Grant, r.Ceiling = g, g.Scopes
	return nil
}

// asGrantor makes the request that of the person behind the presented grant, if it still stands.
func (x *exchange) asGrantor(r *grant.Request) error {
	session, err := x.Grants.Session(x.tx, x.state, x.presented.Grant)
	if err != nil {
		return err
	}
	x.event = session.Person.About(x.event)
	if !x.detoured && x.Directory.Due(session) {
		x.detour = func(ctx context.Context) error { return x.Directory.Recheck(ctx, x.state, session) }
		return errDetour
	}
	r.Person, r.Authentication = session.Person, session.SignIn.Authentication
	return x.Directory.Vouched(session)
}

// rotate replaces the presented code or refresh token. A public client's next
// one is bound to its DPoP key; a confidential client's is bound by its credential.
func (x *exchange) rotate() error {
	g := x.presented.Grant
	if g.Key, g.Proven = x.key(), x.client.proven; g.Proven {
		g.Key = ""
	}
	return x.Grants.Rotate(x.tx, x.presented, x.access)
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

func (x *exchange) endForReplay() error {
	if x.presented.IsCode() {
		return x.end("its code was used twice")
	}
	return x.end("a refresh token was used again after the grace window")
}
