package idptest

import (
	"crypto/rand"
	_ "embed"
	"html/template"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

const codeLifetime = 300 * time.Second

// A signIn is one authorization, from its code to its last refresh token.
type signIn struct {
	account   *account
	epoch     int
	at        time.Time
	scopes    []string
	nonce     string
	redirect  string
	challenge string
	redeemed  bool
	ended     bool // by reuse of its code or of a refresh token
}

func (s *signIn) revoked() bool { return s.ended || s.epoch != s.account.epoch }

//go:embed signin.html
var signInHTML string

var signInPage = template.Must(template.New("").Parse(signInHTML))

func (p *IdP) serveAuthorize(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	redirect, err := url.Parse(query.Get("redirect_uri"))
	if err != nil || query.Get("client_id") != p.clientID || !p.redirects[query.Get("redirect_uri")] {
		http.Error(w, "The client or its redirect URI is not registered.", http.StatusBadRequest)
		return
	}
	refused := p.checkAuthorization(query)
	var chosen *account
	if refused == nil {
		subject := p.chosenSubject(r)
		if subject == "" {
			p.showPeople(w)
			return
		}
		chosen = p.account(subject)
		refused = statusRefusal(chosen, "access_denied")
	}

	answer := redirect.Query()
	if refused != nil {
		answer.Set("error", refused.code)
		answer.Set("error_description", p.describe(refused))
	} else {
		code := rand.Text()
		p.codes[code] = &signIn{
			account:   chosen,
			epoch:     chosen.epoch,
			at:        p.opts.Now(),
			scopes:    strings.Fields(query.Get("scope")),
			nonce:     query.Get("nonce"),
			redirect:  query.Get("redirect_uri"),
			challenge: query.Get("code_challenge"),
		}
		answer.Set("code", code)
	}
	if query.Has("state") {
		answer.Set("state", query.Get("state"))
	}
	if p.opts.Flavor == OIDC {
		answer.Set("iss", p.issuerFor(r))
	}
	redirect.RawQuery = answer.Encode()
	http.Redirect(w, r, redirect.String(), http.StatusSeeOther)
}

func (p *IdP) checkAuthorization(query url.Values) *refusal {
	switch {
	case query.Get("response_type") != "code":
		return &refusal{"unsupported_response_type", "Only the code flow is allowed.", 70005}
	case query.Get("code_challenge_method") != "S256" || len(query.Get("code_challenge")) != 43:
		return &refusal{"invalid_request", "PKCE with S256 is required.", 501491}
	case p.opts.Flavor == Entra && query.Has("resource"):
		return &refusal{"invalid_target", "The resource parameter does not match the scopes.", 9010010}
	case !isSubset(strings.Fields(query.Get("scope")), p.knownScopes()):
		return &refusal{"invalid_scope", "A scope is not defined on this server.", 70011}
	case p.isCustomServer() && p.behavior.NoAccessPolicy:
		return &refusal{code: "access_denied", description: "No access policy matches the request."}
	}
	return nil
}

func isSubset(some, all []string) bool {
	return !slices.ContainsFunc(some, func(s string) bool { return !slices.Contains(all, s) })
}

// chosenSubject returns who is signing in, or "" if the page must ask.
func (p *IdP) chosenSubject(r *http.Request) string {
	if subject := r.PostFormValue("subject"); subject != "" {
		return subject
	}
	for _, a := range p.accounts {
		if a.Email != "" && strings.EqualFold(a.Email, r.FormValue("login_hint")) {
			return a.Subject
		}
	}
	return p.signInAs
}

func (p *IdP) showPeople(w http.ResponseWriter) {
	var people []User
	for _, a := range p.accounts {
		if a.status != deleted {
			people = append(people, a.User)
		}
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	_ = signInPage.Execute(w, people) // it fails only if the browser has gone
}
