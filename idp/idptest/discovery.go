package idptest

import (
	"net/http"
	"strings"
)

const wellKnown = "/.well-known/openid-configuration"

// paths are where one authorization server has its endpoints.
type paths struct{ authorize, token, userinfo, keys string }

func oktaPaths(base string) paths {
	return paths{base + "/v1/authorize", base + "/v1/token", base + "/v1/userinfo", base + "/v1/keys"}
}

func entraPaths(tenant string) paths {
	base := "/" + tenant
	return paths{base + "/oauth2/v2.0/authorize", base + "/oauth2/v2.0/token", "/oidc/userinfo", base + "/discovery/v2.0/keys"}
}

func (p *IdP) isCustomServer() bool { return p.opts.Flavor == Okta && p.opts.CustomServer }

func (p *IdP) issuerPath() string {
	switch {
	case p.opts.Flavor == Entra:
		return "/" + p.tenant + "/v2.0"
	case p.isCustomServer():
		return "/oauth2/default"
	}
	return ""
}

func (p *IdP) paths() paths {
	switch {
	case p.opts.Flavor == Entra:
		return entraPaths(p.tenant)
	case p.isCustomServer():
		return oktaPaths(p.issuerPath())
	case p.opts.Flavor == Okta:
		return oktaPaths("/oauth2")
	}
	return paths{"/authorize", "/token", "/userinfo", "/keys"}
}

func (p *IdP) routes() http.Handler {
	mux := http.NewServeMux()
	at := p.paths()
	publish := func(issuerPath string, at paths) {
		mux.Handle("GET "+issuerPath+wellKnown, p.serve(Discovery, func(w http.ResponseWriter, r *http.Request) {
			p.discoveryDocument(r, at).write(w, http.StatusOK)
		}))
		mux.Handle("GET "+at.keys, p.serve(Keys, p.serveKeys))
	}
	publish(p.issuerPath(), at)
	mux.Handle("GET "+at.authorize, p.serve(Authorize, p.serveAuthorize))
	mux.Handle("POST "+at.authorize, p.serve(Authorize, p.serveAuthorize))
	mux.Handle("POST "+at.token, p.serve(Token, p.serveToken))
	mux.Handle("GET "+at.userinfo, p.serve(Userinfo, p.serveUserinfo))

	// These other issuers publish their documents and keys, and sign nobody in.
	if p.isCustomServer() {
		publish("", oktaPaths("/oauth2"))
	}
	if p.opts.Flavor == Entra {
		for _, alias := range []string{"common", "organizations", "sample.onmicrosoft.com"} {
			publish("/"+alias+"/v2.0", entraPaths(alias))
		}
		mux.Handle("GET /v1.0/users/delta", p.serve(Graph, p.serveUserDelta))
		mux.Handle("GET /v1.0/users/{id}", p.serve(Graph, p.graph(serveGraphUser)))
		mux.Handle("GET /v1.0/users/{id}/transitiveMemberOf", p.serve(Graph, p.graph(p.serveMemberOf)))
		mux.Handle("POST /v1.0/users/{id}/getMemberGroups", p.serve(Graph, p.graph(serveMemberGroups)))
	}
	return mux
}

func (p *IdP) originFor(r *http.Request) string {
	if p.behavior.DynamicIssuer {
		return "http://" + r.Host
	}
	return p.origin
}

func (p *IdP) issuerFor(r *http.Request) string { return p.originFor(r) + p.issuerPath() }

// discoveredIssuer returns the issuer that a discovery or keys request is about.
func (p *IdP) discoveredIssuer(r *http.Request) string {
	switch path := r.URL.Path; {
	case strings.HasPrefix(path, "/common/") || strings.HasPrefix(path, "/organizations/"):
		return p.origin + "/{tenantid}/v2.0"
	case path == wellKnown:
		return p.originFor(r)
	}
	return p.issuerFor(r)
}

func (p *IdP) discoveryDocument(r *http.Request, at paths) object {
	origin := p.originFor(r)
	if p.opts.Flavor == Entra && r.FormValue("appid") == p.clientID {
		at.keys += "?appid=" + p.clientID
	}
	doc := object{}
	set(doc, "issuer", p.discoveredIssuer(r))
	set(doc, "authorization_endpoint", origin+at.authorize)
	set(doc, "token_endpoint", origin+at.token)
	set(doc, "userinfo_endpoint", origin+at.userinfo)
	set(doc, "jwks_uri", origin+at.keys)
	set(doc, "scopes_supported", p.knownScopes())
	set(doc, "response_types_supported", []string{"code"})
	set(doc, "id_token_signing_alg_values_supported", []string{"RS256"})
	set(doc, "token_endpoint_auth_methods_supported", []string{"client_secret_basic", "client_secret_post"})
	if p.opts.Flavor == Entra {
		set(doc, "subject_types_supported", []string{"pairwise"})
		set(doc, "token_endpoint_auth_methods_supported", []string{"client_secret_post", "private_key_jwt", "client_secret_basic"})
		return doc
	}
	set(doc, "subject_types_supported", []string{"public"})
	set(doc, "code_challenge_methods_supported", []string{"S256"})
	if p.opts.Flavor == OIDC {
		set(doc, "authorization_response_iss_parameter_supported", true)
	}
	return doc
}

func (p *IdP) knownScopes() []string {
	scopes := []string{"openid", "email", "profile", "offline_access"}
	if p.hasGroupsScope() {
		scopes = append(scopes, "groups")
	}
	return scopes
}

func (p *IdP) hasGroupsScope() bool { return p.opts.Flavor != Entra && !p.isCustomServer() }
