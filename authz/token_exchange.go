package authz

import (
	"cmp"
	"slices"
	"time"

	"github.com/emas/emas/internal/directory"
	"github.com/emas/emas/internal/grant"
	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/refusal"
	"github.com/emas/emas/metadata"
)

const longestChain = 4

// exchangeToken is RFC 8693. A server trades its caller's access token for one
// to another server, and a client trades a sign-in for an ID-JAG.
func (x *exchange) exchangeToken() (*tokenResponse, error) {
	run, issued, requested := x.forExternal, metadata.IDJAGType, x.form.Get("requested_token_type")
	if x.caller != nil {
		run, issued, requested = x.forNextHop, metadata.AccessTokenType, cmp.Or(requested, metadata.AccessTokenType)
	}
	switch {
	case requested != issued:
		return nil, refusal.InvalidRequest.Say("For this caller, the requested_token_type must be " + issued + ".")
	case !x.form.Has("subject_token") || x.form.Has("actor_token"):
		return nil, refusal.InvalidRequest.Say("The request needs a subject_token, and no actor_token.")
	}
	r, err := run()
	if err != nil {
		return nil, err
	}
	response, err := x.issue(r)
	if err != nil {
		return nil, err
	}
	if response.IssuedTokenType = issued; issued == metadata.IDJAGType {
		response.TokenType = "N_A"
	}
	return response, nil
}

var errSubjectToken = refusal.InvalidGrant.Say("The subject_token is not acceptable.")

func (x *exchange) forNextHop() (*grant.Request, error) {
	if x.form.Get("subject_token_type") != metadata.AccessTokenType {
		return nil, refusal.InvalidRequest.Say("The subject_token_type must be " + metadata.AccessTokenType + ".")
	}
	parent, err := x.live(x.call, x.form.Get("subject_token"))
	if err != nil {
		return nil, errSubjectToken.Because(err.Error())
	}
	x.event.Client, x.event.Grant = parent.ClientID, parent.Grant
	client := x.state.Policy.Client(parent.ClientID)
	switch {
	case parent.Audience != x.caller.Resource:
		return nil, errSubjectToken.Because("it is for another server, " + parent.Audience)
	case client == nil:
		return nil, errSubjectToken.Because("its client is no longer in policy")
	case len(parent.Via) >= longestChain:
		return nil, errSubjectToken.Because("it has already been exchanged four times")
	}
	r, err := x.request(client)
	if err != nil {
		return nil, err
	}
	if r.Server, err = x.server(slices.Concat(x.form["resource"], x.form["audience"]), nil); err != nil {
		return nil, err
	}
	if r.Parent, r.Caller, r.Ceiling = parent, x.caller, x.caller.MayCall(r.Server); len(r.Ceiling) == 0 {
		return nil, refusal.InvalidTarget.Say("Policy does not let this server call that one.").
			Because(r.Server.Name + " is not among the calls of " + x.caller.Name)
	}
	if !parent.IsPerson() {
		return r, nil
	}
	r.Authentication = directory.Authentication{ACR: parent.ACR, AMR: parent.AMR}
	if parent.AuthTime != 0 {
		r.Authentication.Time = time.Unix(parent.AuthTime, 0)
	}
	x.event.Person, x.event.Email = parent.Subject, parent.Email
	r.Person, err = x.Directory.Person(x.tx, parent.Subject)
	return r, err
}

func (x *exchange) forExternal() (r *grant.Request, err error) {
	switch subject := x.form.Get("subject_token"); x.form.Get("subject_token_type") {
	case metadata.IDTokenType:
		x.presented, err = x.Grants.PresentIDToken(x.tx, x.state, subject)
	case metadata.RefreshTokenType:
		x.presented, err = x.Grants.Present(x.tx, x.state, subject)
	default:
		err = refusal.InvalidRequest.Say("The subject_token_type must be that of an ID token or a refresh token.")
	}
	if err != nil {
		return nil, err
	}
	if err := x.holdsGrant(false); err != nil {
		return nil, err
	}
	if x.presented.Grant.Resource != x.state.Policy.Identity.Resource {
		return nil, errSubjectToken.Because("it is from a grant for one server, not from a sign-in with openid and no resource")
	}
	if x.Grants.Spent(x.presented) {
		if err := x.endForReplay(); err != nil {
			return nil, err
		}
	}
	if r, err = x.request(x.client.client.Client); err != nil {
		return nil, err
	}
	if err := x.asGrantor(r); err != nil {
		return nil, err
	}
	if r.Server, err = x.externalServer(); err != nil {
		return nil, err
	}
	return r, x.Grants.Touch(x.tx, x.presented.Grant)
}

// externalServer returns the server that audience and resource agree on.
func (x *exchange) externalServer() (*policy.Server, error) {
	candidates := x.state.Policy.ExternalAt(x.form.Get("audience"))
	if len(candidates) == 0 {
		return nil, refusal.InvalidTarget.Say("The audience must be the authorization server of an external server that is registered here.").
			Because("no server has the external.issuer " + withoutQuery(x.form.Get("audience")))
	}
	var only *policy.Server
	if len(candidates) == 1 {
		only = candidates[0]
	}
	server, err := x.server(x.form["resource"], only)
	if err == nil && !slices.Contains(candidates, server) {
		return nil, refusal.InvalidTarget.Say("The audience is not that resource's authorization server.")
	}
	return server, err
}
