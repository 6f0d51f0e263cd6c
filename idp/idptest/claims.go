package idptest

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"maps"
	"net/http"
	"slices"
)

const (
	oktaGroupLimit  = 100
	entraGroupLimit = 200
)

func (p *IdP) baseClaims(r *http.Request, audience string) object {
	c := object{}
	set(c, "iss", p.issuerFor(r))
	set(c, "aud", audience)
	set(c, "iat", p.opts.Now().Unix())
	set(c, "exp", p.opts.Now().Add(tokenLifetime).Unix())
	return c
}

func (p *IdP) idToken(r *http.Request, s *signIn, scopes []string, nonce string) string {
	u := s.account.User
	c := p.baseClaims(r, p.clientID)
	set(c, "sub", p.sub(u))
	set(c, "nonce", nonce)
	if p.opts.Flavor != Entra || p.behavior.OptionalClaims {
		set(c, "auth_time", s.at.Unix())
		set(c, "acr", u.ACR)
		set(c, "amr", []string{"pwd"})
		set(c, "amr", u.AMR)
	}
	if p.opts.Flavor == Okta {
		set(c, "ver", 1)
		set(c, "jti", "ID."+rand.Text())
		set(c, "idp", "00osample")
	}
	typ := ""
	switch {
	case p.opts.Flavor == Entra:
		typ = "JWT"
		p.addEntraClaims(c, u, scopes)
	case !p.behavior.ThinTokens:
		p.addProfile(c, u, scopes)
	}
	maps.Copy(c, u.Claims)
	signed := p.sign(typ, c.encode())
	p.idTokens[signed] = s
	return signed
}

// sub is pairwise at Entra: each application sees another value.
func (p *IdP) sub(u User) string {
	if p.opts.Flavor != Entra {
		return u.Subject
	}
	sum := sha256.Sum256([]byte(p.clientID + u.Subject))
	return base64.RawURLEncoding.EncodeToString(sum[:])
}

func (p *IdP) groupsClaim() string { return cmp.Or(p.behavior.GroupsClaim, "groups") }

func (p *IdP) sendsGroups(scopes []string) bool {
	return !p.behavior.NoGroupsClaim && (!p.hasGroupsScope() || slices.Contains(scopes, "groups"))
}

func (p *IdP) checkGroupLimit(a *account, scopes []string) *refusal {
	if p.opts.Flavor == Okta && p.behavior.GroupLimit && p.sendsGroups(scopes) && len(a.Groups) > oktaGroupLimit {
		return &refusal{code: "server_error", description: "The groups claim matched too many groups."}
	}
	return nil
}

func (p *IdP) addProfile(c object, u User, scopes []string) {
	if slices.Contains(scopes, "email") && u.Email != "" {
		set(c, "email", u.Email)
		set(c, "email_verified", !u.EmailUnverified)
	}
	if slices.Contains(scopes, "profile") {
		set(c, "name", u.Name)
		set(c, "preferred_username", u.Email)
		set(c, "employee_number", u.EmployeeNumber)
	}
	set(c, "roles", u.AppRoles)
	if p.sendsGroups(scopes) {
		set(c, p.groupsClaim(), u.Groups)
	}
}

func (p *IdP) addEntraClaims(c object, u User, scopes []string) {
	set(c, "ver", "2.0")
	set(c, "tid", p.tenant)
	set(c, "uti", rand.Text())
	set(c, "nbf", p.opts.Now().Unix())
	set(c, "roles", u.AppRoles)
	if u.Guest {
		set(c, "idp", p.origin+"/00000000-0000-4000-8000-000000000000/v2.0")
	}
	if slices.Contains(scopes, "profile") {
		set(c, "oid", u.Subject)
		set(c, "name", u.Name)
		set(c, "preferred_username", u.Email)
		set(c, "employee_number", u.EmployeeNumber)
	}
	if slices.Contains(scopes, "email") && u.Email != "" {
		set(c, "email", u.Email)
		if p.behavior.OptionalClaims {
			set(c, "xms_edov", !u.EmailUnverified)
		}
	}
	switch {
	case !p.sendsGroups(scopes):
	case len(u.Groups) > entraGroupLimit:
		// The source is useless on purpose, as Entra's can be.
		source := map[string]string{"endpoint": p.origin + "/retired-graph/users/" + u.Subject + "/getMemberObjects"}
		set(c, "_claim_names", map[string]string{"groups": "src1"})
		set(c, "_claim_sources", map[string]map[string]string{"src1": source})
	case p.behavior.GroupsAsRoles:
		delete(c, "roles")
		set(c, "roles", u.Groups)
	default:
		set(c, p.groupsClaim(), u.Groups)
	}
}

func (p *IdP) serveUserinfo(w http.ResponseWriter, r *http.Request) {
	t := p.bearer(r)
	if t == nil || t.signIn == nil {
		w.Header().Set("WWW-Authenticate", `Bearer error="invalid_token"`)
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	u := t.signIn.account.User
	c := object{}
	set(c, "sub", p.sub(u))
	if p.opts.Flavor == Entra {
		set(c, "name", u.Name)
		set(c, "email", u.Email)
	} else {
		p.addProfile(c, u, t.scopes)
	}
	c.write(w, http.StatusOK)
}
