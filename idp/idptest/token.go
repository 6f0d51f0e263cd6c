package idptest

import (
	"crypto/rand"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/oauth2"
)

const (
	tokenLifetime   = time.Hour
	refreshLifetime = 90 * 24 * time.Hour
	customIdleLimit = 7 * 24 * time.Hour // of an Okta custom server, which has no other limit
)

type accessToken struct {
	signIn    *signIn // nil in an application's token
	scopes    []string
	readsUser bool // an application's token with User.Read.All
	expires   time.Time
}

type refreshToken struct {
	signIn    *signIn
	used      time.Time // or issued
	replaced  time.Time
	successor string
}

func (p *IdP) serveToken(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	body := object{}
	set(body, "token_type", "Bearer")
	set(body, "expires_in", int(tokenLifetime.Seconds()))
	refused := p.authenticateClient(r)
	if refused == nil {
		switch grant := r.PostFormValue("grant_type"); {
		case grant == "authorization_code":
			refused = p.redeemCode(r, body)
		case grant == "refresh_token":
			refused = p.refresh(r, body)
		case grant == "client_credentials" && p.opts.Flavor == Entra:
			refused = p.issueApplicationToken(r, body)
		case grant == tokenExchange && p.opts.Flavor != Entra:
			refused = p.issueIDJAG(r, body)
		default:
			refused = &refusal{"unsupported_grant_type", "The grant type is not allowed.", 70003}
		}
	}
	if refused != nil {
		p.writeRefusal(w, refused)
		return
	}
	body.write(w, http.StatusOK)
}

func (p *IdP) redeemCode(r *http.Request, body object) *refusal {
	s := p.codes[r.PostFormValue("code")]
	if s == nil || p.opts.Now().Sub(s.at) > codeLifetime || s.revoked() {
		return &refusal{"invalid_grant", "The code is invalid or has expired.", 70008}
	}
	if s.redeemed {
		s.ended = true
		return &refusal{"invalid_grant", "The code was already used.", 54005}
	}
	s.redeemed = true
	if r.PostFormValue("redirect_uri") != s.redirect {
		return &refusal{"invalid_grant", "The redirect URI does not match.", 50011}
	}
	if oauth2.S256ChallengeFromVerifier(r.PostFormValue("code_verifier")) != s.challenge {
		return &refusal{"invalid_grant", "The code verifier does not match.", 501481}
	}
	if refused := p.checkGroupLimit(s.account, s.scopes); refused != nil {
		return refused
	}
	p.issueAccessToken(r, body, s, s.scopes)
	if slices.Contains(s.scopes, "openid") {
		set(body, "id_token", p.idToken(r, s, s.scopes, s.nonce))
	}
	if slices.Contains(s.scopes, "offline_access") && !p.behavior.NoRefreshTokens {
		set(body, "refresh_token", p.newRefreshToken(s))
	}
	return nil
}

func (p *IdP) refresh(r *http.Request, body object) *refusal {
	presented := r.PostFormValue("refresh_token")
	t := p.refreshTokens[presented]
	if refused := p.checkRefreshToken(t); refused != nil {
		return refused
	}
	s, scopes := t.signIn, t.signIn.scopes
	asked := strings.Fields(r.PostFormValue("scope"))
	if !isSubset(asked, scopes) {
		return &refusal{"invalid_scope", "A scope was not granted.", 70011}
	}
	if len(asked) > 0 {
		scopes = asked
	}
	if refused := p.checkGroupLimit(s.account, scopes); refused != nil {
		return refused
	}
	p.issueAccessToken(r, body, s, scopes)
	// Okta and Entra want openid named again.
	if slices.Contains(scopes, "openid") && (p.opts.Flavor == OIDC || len(asked) > 0) && !p.behavior.NoIDTokenOnRefresh {
		set(body, "id_token", p.idToken(r, s, scopes, ""))
	}
	switch {
	case p.opts.Flavor == Entra:
		set(body, "refresh_token", p.newRefreshToken(s))
	case t.successor != "":
		set(body, "refresh_token", t.successor)
	case p.behavior.RotateRefreshTokens:
		t.replaced, t.successor = p.opts.Now(), p.newRefreshToken(s)
		set(body, "refresh_token", t.successor)
	case p.opts.Flavor == Okta:
		t.used = p.opts.Now()
		set(body, "refresh_token", presented)
	}
	return nil
}

func (p *IdP) checkRefreshToken(t *refreshToken) *refusal {
	if p.opts.Flavor == Entra {
		return p.checkEntraRefreshToken(t)
	}
	// Okta gives one answer, whatever the cause.
	invalid := &refusal{code: "invalid_grant", description: "The refresh token is invalid or expired."}
	if t == nil || t.signIn.revoked() {
		return invalid
	}
	now := p.opts.Now()
	if t.successor != "" && now.Sub(t.replaced) >= p.behavior.RotationGrace {
		t.signIn.ended = true
		return invalid
	}
	expired := now.Sub(t.signIn.at) > refreshLifetime
	if p.isCustomServer() {
		expired = now.Sub(t.used) > customIdleLimit
	}
	if expired {
		return invalid
	}
	return nil
}

func (p *IdP) checkEntraRefreshToken(t *refreshToken) *refusal {
	switch {
	case p.behavior.RefreshError != 0:
		return forcedRefusal(p.behavior.RefreshError)
	case t == nil:
		return &refusal{"invalid_grant", "The refresh token is malformed.", 9002313}
	case t.signIn.account.status != active:
		return statusRefusal(t.signIn.account, "invalid_grant")
	case t.signIn.revoked():
		return &refusal{"invalid_grant", "The grant was revoked.", 50173}
	case p.opts.Now().Sub(t.used) > refreshLifetime:
		return &refusal{"invalid_grant", "The refresh token expired unused.", 700082}
	}
	return nil
}

func (p *IdP) newRefreshToken(s *signIn) string {
	token := rand.Text()
	p.refreshTokens[token] = &refreshToken{signIn: s, used: p.opts.Now()}
	return token
}

func (p *IdP) issueAccessToken(r *http.Request, body object, s *signIn, scopes []string) {
	token := rand.Text()
	if p.isCustomServer() {
		c := p.baseClaims(r, "api://default")
		set(c, "jti", token)
		set(c, "sub", s.account.Email)
		set(c, "uid", s.account.Subject)
		set(c, "cid", p.clientID)
		set(c, "scp", scopes)
		token = p.sign("", c.encode())
	}
	p.accessTokens[token] = &accessToken{signIn: s, scopes: scopes, expires: p.opts.Now().Add(tokenLifetime)}
	set(body, "access_token", token)
	set(body, "scope", strings.Join(scopes, " "))
}

func (p *IdP) issueApplicationToken(r *http.Request, body object) *refusal {
	if r.PostFormValue("scope") != p.origin+"/.default" {
		return &refusal{"invalid_scope", "The scope must be a resource followed by /.default.", 70011}
	}
	token := rand.Text()
	p.accessTokens[token] = &accessToken{readsUser: !p.behavior.NoGraphConsent, expires: p.opts.Now().Add(tokenLifetime)}
	set(body, "access_token", token)
	return nil
}

// bearer returns the live access token that a request carries, or nil.
func (p *IdP) bearer(r *http.Request) *accessToken {
	token, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	t := p.accessTokens[token]
	if !ok || t == nil || p.opts.Now().After(t.expires) || t.signIn != nil && t.signIn.revoked() {
		return nil
	}
	return t
}

// RefreshTokens returns every one that has been issued, for a test that looks for leaks.
func (p *IdP) RefreshTokens() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(maps.Keys(p.refreshTokens))
}
