package authz

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ory/fosite"

	"github.com/emas/emas/idp"
	"github.com/emas/emas/internal/clients"
	"github.com/emas/emas/internal/directory"
	"github.com/emas/emas/internal/grant"
	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/refusal"
	"github.com/emas/emas/internal/uri"
)

// An authorization is a request to /authorize, as far as it has been validated.
// It is validated again at each step, since policy can change between them.
type authorization struct {
	form url.Values
	// client is set once its redirect is known to be one that it registered.
	client   *fositeClient
	accepted fosite.AuthorizeRequester
	request  grant.Request
	maxAge   *time.Duration
	// userCode is set if the request comes from a device, which has no redirect.
	userCode string
}

const maxKeptSize = 6 << 10

var challengePattern = regexp.MustCompile(`^[A-Za-z0-9_-]{43}$`)

func (a *authorization) prompts(value string) bool {
	return slices.Contains(strings.Fields(a.form.Get("prompt")), value)
}

func (s *Server) authorize(v *visit) error {
	form, err := v.form()
	if err != nil {
		return err
	}
	return s.start(v, form)
}

func (s *Server) start(v *visit, form url.Values) error {
	if err := s.validate(v, form); err != nil {
		return err
	}
	session, err := s.browserSession(v)
	a := v.authorization
	switch {
	case err != nil:
		return err
	case session == nil || a.prompts("login") || a.prompts("select_account"):
		return s.signIn(v, nil, idp.Demand{Fresh: a.prompts("login") || a.prompts("select_account")})
	}
	err = s.proceed(v, session, false)
	if worthAnotherTrip(err, session.Person) {
		return s.signIn(v, session.Person, idp.Demand{LoginHint: session.Person.Email})
	}
	return err
}

// worthAnotherTrip reports whether newer groups could overturn a refusal, so
// that a person who has just been added to one only has to try again.
func worthAnotherTrip(err error, p *directory.Person) bool {
	if err == nil {
		return false
	}
	code := refusal.From(err).Code
	return errors.Is(err, grant.ErrGroupsUnknown) ||
		(code == refusal.AccessDenied || code == refusal.InvalidScope) && time.Since(p.Confirmed) > 30*time.Second
}

func (s *Server) validateQuery(v *visit, query string) error {
	form, err := parseForm(query)
	if err != nil {
		return err
	}
	return s.validate(v, form)
}

// validate checks all that can be checked before the person signs in.
func (s *Server) validate(v *visit, form url.Values) (err error) {
	if form.Has("user_code") {
		return s.validateDevice(v, form)
	}
	a := &authorization{form: only(form,
		"client_id", "redirect_uri", "response_type", "response_mode", "state", "scope", "resource",
		"code_challenge", "code_challenge_method", "prompt", "max_age", "acr_values", "login_hint", "idp", "nonce", "dpop_jkt")}
	v.authorization = a
	if len(a.form.Encode()) > maxKeptSize {
		return refusal.InvalidRequest.Say("The request's parameters, such as its state, are over the limit of 6 KiB.")
	}
	if a.client, err = s.redirectingClient(v, form); err != nil {
		return err
	}
	v.returnErrors = true
	defer func() { v.returnErrors = err != nil }()

	client := a.client.client
	if !client.MayUse(policy.AuthorizationCode) {
		return refusal.UnauthorizedClient.Say("This client may not sign people in.")
	}
	protocol := only(form, "client_id", "response_type", "code_challenge", "code_challenge_method")
	protocol.Set("redirect_uri", a.client.redirect)
	protocol.Set("state", "echoed by emas") // fosite demands one, but OAuth 2.1 does not
	if a.accepted, err = s.oauth.code.NewAuthorizeRequest(a.client.into(v.ctx), fositeRequest(protocol)); err != nil {
		return fromFosite(err)
	}
	switch mode := form.Get("response_mode"); {
	case form.Get("response_type") != "code":
		return fromFosite(fosite.ErrUnsupportedResponseType)
	// fosite would notice only after the person had signed in.
	case form.Get("code_challenge_method") != "S256" || !challengePattern.MatchString(form.Get("code_challenge")):
		return refusal.InvalidRequest.Say("The request needs a PKCE code_challenge of 43 characters, with code_challenge_method=S256.")
	case mode != "" && mode != "query":
		return refusal.InvalidRequest.Say("The response_mode must be query.")
	case form.Has("request") || form.Has("request_uri"):
		return refusal.InvalidRequest.Say("Request objects are not supported.")
	}
	if form.Has("max_age") {
		seconds, err := strconv.ParseUint(form.Get("max_age"), 10, 32)
		if err != nil {
			return refusal.InvalidRequest.Say("The max_age must be a number of seconds.")
		}
		a.maxAge = new(time.Duration(seconds) * time.Second)
	}
	a.request = grant.Request{State: v.state, Client: client.Client}
	if a.request.Scopes, err = v.scopes(form); err != nil {
		return err
	}
	if client.MayUse(policy.TokenExchange) && !form.Has("resource") && slices.Contains(v.event.Asked, "openid") {
		a.request.Server, a.request.Scopes = v.state.Policy.Identity, v.event.Asked
		return nil
	}
	a.request.Server, err = v.ownServer(form["resource"], client.Client)
	return err
}

// redirectingClient returns the client with the redirect that it may use.
func (s *Server) redirectingClient(v *visit, form url.Values) (*fositeClient, error) {
	id, redirect := form.Get("client_id"), form.Get("redirect_uri")
	if id == "" {
		return nil, refusal.InvalidRequest.Say("The request has no client_id. Start again from your MCP client.")
	}
	v.event.Client = withoutQuery(id)
	if v.state.PolicyVersion > 0 && v.state.Policy.Client(id) == nil {
		return nil, s.unlisted(v, form)
	}
	client, err := s.Clients.Resolve(v.ctx, v.state, id)
	if err != nil {
		return nil, err
	}
	registered := client.Redirects()
	if redirect == "" && len(registered) == 1 {
		redirect = registered[0]
	}
	if !uri.MatchRedirect(registered, redirect) {
		return nil, refusal.InvalidRequest.Say("The client asked for you to be sent to an address that is not registered for it, so emas stopped here.").
			Because(fmt.Sprintf("the redirect_uri %q is not among %q", withoutQuery(redirect), registered))
	}
	return &fositeClient{client: client, redirect: redirect}, nil
}

// unlisted refuses a client that is not in policy, and tells the admins that it is wanted.
func (s *Server) unlisted(v *visit, form url.Values) error {
	request := clients.Request{ClientID: form.Get("client_id"), RedirectURI: form.Get("redirect_uri")}
	if server := v.state.Policy.ServerAt(form.Get("resource")); server != nil {
		request.Server = server.Name
	}
	if session, _ := s.browserSession(v); session != nil {
		request.People = []string{session.Person.Email}
	}
	if v.unlistedClient = request.ClientID; !s.Clients.NoteRequest(v.ctx, v.event.Address, request) {
		return clients.ErrUnlisted
	}
	return refusal.InvalidClient.Say(clients.ErrUnlisted.Public + " Your admins can now see a request for it.")
}

// decide applies policy to the person who has signed in. It returns a demand
// if the request or its scopes need more of the sign-in than it has.
func (s *Server) decide(v *visit, session *directory.Session) (*grant.Decision, *idp.Demand, error) {
	a, auth := v.authorization, session.SignIn.Authentication
	a.request.Person, a.request.Authentication, a.request.InBrowser = session.Person, auth, true
	decision, err := s.Grants.Decide(s.Store.View(v.ctx), &a.request)
	if err != nil {
		return nil, nil, err
	}
	acr := strings.Fields(a.form.Get("acr_values"))
	if len(decision.Unmet) == 0 && a.satisfiedBy(auth, 0) {
		return decision, nil, nil
	}
	for _, scope := range decision.Unmet {
		acr = append(acr, scope.Acr...)
	}
	return decision, &idp.Demand{Fresh: true, ACR: acr, LoginHint: session.Person.Email}, nil
}

// satisfiedBy applies the request's own max_age and acr_values (RFC 9470).
func (a *authorization) satisfiedBy(auth directory.Authentication, slack time.Duration) bool {
	acr := strings.Fields(a.form.Get("acr_values"))
	return (a.maxAge == nil || time.Since(auth.Time)-slack <= *a.maxAge) && (len(acr) == 0 || slices.Contains(acr, auth.ACR))
}

// redirect returns the client's redirect with a response in its query.
func (s *Server) redirect(a *authorization, response url.Values) string {
	response.Set("iss", s.issuer)
	if state := a.form.Get("state"); state != "" {
		response.Set("state", state)
	}
	separator := "?"
	if strings.Contains(a.client.redirect, "?") {
		separator = "&"
	}
	// Some clients decode with a function that leaves + alone.
	return a.client.redirect + separator + strings.ReplaceAll(response.Encode(), "+", "%20")
}
