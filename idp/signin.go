package idp

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"
)

// An Attempt holds the secrets of one trip to the provider. Keep it on the
// server from AuthURL until Finish, and use it once.
type Attempt struct {
	Nonce    string `json:"nonce"`
	Verifier string `json:"verifier"`
}

// NewAttempt returns a random attempt.
func NewAttempt() Attempt {
	return Attempt{Nonce: rand.Text(), Verifier: oauth2.GenerateVerifier()}
}

// A Demand is what to ask of a sign-in. The provider may ignore it and the
// person can edit it, so check the Identity that comes back.
type Demand struct {
	Fresh     bool     // authenticate again, even with a session at the provider
	ACR       []string // acceptable authentication classes, best first
	LoginHint string
}

// AuthURL returns where to send the browser.
func (p *Provider) AuthURL(ctx context.Context, state string, a Attempt, d Demand) (string, error) {
	m, err := p.metadata.get(ctx)
	if err != nil {
		return "", err
	}
	options := []oauth2.AuthCodeOption{oidc.Nonce(a.Nonce), oauth2.S256ChallengeOption(a.Verifier)}
	var prompts []string
	if d.Fresh {
		prompts, options = []string{"login"}, append(options, oauth2.SetAuthURLParam("max_age", "0"))
	}
	// A strict provider gives no refresh token without it, and then a leaver goes unnoticed.
	if p.cfg.Type != "okta" && p.cfg.Type != "entra" && !p.cfg.SkipConsentPrompt && slices.Contains(p.scopes(m), oidc.ScopeOfflineAccess) {
		prompts = append(prompts, "consent")
	}
	if len(prompts) > 0 {
		options = append(options, oauth2.SetAuthURLParam("prompt", strings.Join(prompts, " ")))
	}
	if len(d.ACR) > 0 {
		options = append(options, oauth2.SetAuthURLParam("acr_values", strings.Join(d.ACR, " ")))
	}
	if d.LoginHint != "" {
		options = append(options, oauth2.SetAuthURLParam("login_hint", d.LoginHint))
	}
	config := oauth2.Config{
		ClientID:    p.cfg.ClientId,
		RedirectURL: p.callbackURL,
		Scopes:      p.scopes(m),
		Endpoint:    oauth2.Endpoint{AuthURL: m.AuthURL},
	}
	return config.AuthCodeURL(state, options...), nil
}

// scopes returns the scopes to ask for. The defaults leave out any that the
// provider may not know, since many refuse the whole request for one.
func (p *Provider) scopes(m *metadata) []string {
	if len(p.cfg.Scopes) > 0 {
		return p.cfg.Scopes
	}
	if p.cfg.Type == typeEntra || p.isOktaCustomServer() {
		return []string{"openid", "email", "profile", "offline_access"}
	}
	scopes := []string{"openid", "email", "profile", "groups", "offline_access"}
	if p.cfg.Type == typeOkta || len(m.Scopes) == 0 {
		return scopes
	}
	return slices.DeleteFunc(scopes, func(s string) bool { return s != "openid" && !slices.Contains(m.Scopes, s) })
}

// Finish turns the callback's query into the person who signed in. The caller
// has already matched its state to a. The error is ErrRefused or ErrUnavailable.
func (p *Provider) Finish(ctx context.Context, callback url.Values, a Attempt) (*Identity, error) {
	m, err := p.metadata.get(ctx)
	if err != nil {
		return nil, err
	}
	if err := p.checkCallback(m, callback); err != nil {
		return nil, err
	}
	token, err := p.requestToken(ctx, url.Values{
		"grant_type":    {"authorization_code"},
		"code":          {callback.Get("code")},
		"code_verifier": {a.Verifier},
		"redirect_uri":  {p.callbackURL},
	})
	if err != nil {
		return nil, err
	}
	raw := idToken(token)
	if raw == "" {
		return nil, fmt.Errorf("%w: the provider sent no ID token; allow the application the openid scope", ErrRefused)
	}
	c, err := p.verifyIDToken(ctx, raw)
	if err != nil {
		return nil, err
	}
	if a.Nonce == "" || c.text("nonce") != a.Nonce {
		return nil, fmt.Errorf("%w: the ID token's nonce is from another sign-in", ErrRefused)
	}
	return p.identify(ctx, m, c, token)
}

func (p *Provider) checkCallback(m *metadata, callback url.Values) error {
	for _, name := range []string{"iss", "code", "error"} {
		if len(callback[name]) > 1 {
			return fmt.Errorf("%w: the callback repeats %s", ErrRefused, name)
		}
	}
	// RFC 9207: an answer from another provider must not be taken for this one's.
	if (m.IssInCallback || callback.Has("iss")) && callback.Get("iss") != p.cfg.Issuer {
		return fmt.Errorf("%w: the callback's iss is %q, not %q", ErrRefused, clip(callback.Get("iss")), p.cfg.Issuer)
	}
	if callback.Has("error") {
		refusal := oauthError{code: callback.Get("error"), description: callback.Get("error_description")}
		if p.cfg.Type == typeEntra {
			refusal.entra = findEntraCode(nil, refusal.description)
		}
		if refusal.code == "server_error" || refusal.code == "temporarily_unavailable" {
			return fmt.Errorf("%w: %s", ErrUnavailable, refusal)
		}
		return fmt.Errorf("%w: %s", ErrRefused, refusal)
	}
	if callback.Get("code") == "" {
		return fmt.Errorf("%w: the callback has no code", ErrRefused)
	}
	return nil
}

// Recheck asks the provider whether a sign-in still stands, and for the
// person's present groups. Providers may take a second use of a refresh token
// for theft, so make one call at a time for each token, with a context that
// outlives the client's request, and always store the token that comes back.
//
// Once the provider has honoured the token, the only error is ErrRefused, for an
// answer about someone else. Any other failure gives an Identity with
// GroupsKnown false, in which only Subject and RefreshToken are sure to be set.
func (p *Provider) Recheck(ctx context.Context, subject, refreshToken string) (*Identity, error) {
	if refreshToken == "" {
		return nil, fmt.Errorf("%w: it came with no refresh token; allow the application offline_access", ErrSignInEnded)
	}
	m, err := p.metadata.get(ctx)
	if err != nil {
		return nil, err
	}
	form := url.Values{"grant_type": {"refresh_token"}, "refresh_token": {refreshToken}}
	if p.cfg.Type == typeOkta || p.cfg.Type == typeEntra {
		// These two send an ID token only when asked. Others may have granted
		// less than we asked for, and would refuse the full list.
		form.Set("scope", strings.Join(p.scopes(m), " "))
	}
	token, err := p.requestToken(ctx, form)
	if err != nil {
		return nil, err
	}

	var c claims
	switch raw := idToken(token); {
	case raw != "":
		c, err = p.verifyIDToken(ctx, raw)
	case p.cfg.Type == typeEntra || m.UserinfoURL == "":
		err = errors.New("the refresh brought no ID token, and there is no userinfo with groups")
	default:
		return p.identifyByUserinfo(ctx, m, subject, token)
	}
	if err != nil {
		return unconfirmed(subject, token, err), nil
	}
	if p.subject(c) != subject {
		return nil, fmt.Errorf("%w: the refreshed ID token is about %q, not %q", ErrRefused, p.subject(c), subject)
	}
	return p.identify(ctx, m, c, token)
}

// unconfirmed carries a new refresh token past a failure to read the claims.
func unconfirmed(subject string, token *oauth2.Token, why error) *Identity {
	return &Identity{Subject: subject, RefreshToken: token.RefreshToken, GroupsProblem: why.Error()}
}

func idToken(token *oauth2.Token) string {
	raw, _ := token.Extra("id_token").(string)
	return raw
}
