package idp

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/emas/emas/internal/problem"
	"github.com/emas/emas/internal/uri"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

var (
	scopePattern      = regexp.MustCompile(`^[!#-\[\]-~]+$`) // RFC 6749, section 3.3
	domainPattern     = regexp.MustCompile(`^[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)+$`)
	oktaPathPattern   = regexp.MustCompile(`^(/oauth2/[A-Za-z0-9]+)?$`)
	oktaAdminPattern  = regexp.MustCompile(`-admin\.(okta|oktapreview|okta-emea)\.com$`)
	entraPathPattern  = regexp.MustCompile(`^/[^/]+/v2\.0$`)
	tenantGUIDPattern = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
)

// Check adds to problems what is wrong with the sign-in fields of cfg, which is
// at path in its file. The name is the caller's to check. It makes no request.
func Check(cfg *configv1.IdentityProvider, path string, problems *problem.List) {
	add := func(field, message string) { problems.Add(path+"."+field, message) }

	types := []string{typeOIDC, typeOkta, typeEntra}
	if t := cfg.GetType(); t != "" && !slices.Contains(types, t) {
		add("type", fmt.Sprintf("%q is not a type; %s", t, problem.Hint(t, slices.Values(types), "use oidc, okta or entra")))
		return
	}
	if fault := issuerFault(cfg); fault != "" {
		add("issuer", fault)
	}
	if cfg.GetClientId() == "" {
		add("client_id", "is missing; copy it from the application that you made for emas at the provider")
	}
	checkScopes(cfg, add)
	for i, domain := range cfg.GetDomains() {
		if !domainPattern.MatchString(domain) {
			add(problem.At("domains", i), fmt.Sprintf("%q is not a domain; write what follows the @, such as acme.example", domain))
		}
	}
	if cfg.GetType() == typeEntra {
		checkEntra(cfg, add)
		return
	}
	if cfg.GetClientSecret() == "" {
		add("client_secret", "is missing; put it in an environment variable and write ${NAME} here")
	}
	const entraOnly = "is only for type: entra; remove it"
	if cfg.GetClientCertificate() != "" {
		add("client_certificate", entraOnly)
	}
	if cfg.GetGraphUrl() != "" {
		add("graph_url", entraOnly)
	}
	if cfg.GetCustomSigningKey() {
		add("custom_signing_key", entraOnly)
	}
}

// issuerFault returns what is wrong with the issuer, or "".
func issuerFault(cfg *configv1.IdentityProvider) string {
	if cfg.GetIssuer() == "" {
		return "is missing; copy the issuer from the provider's discovery document"
	}
	u, err := uri.ParseSecure(cfg.Issuer)
	var fault string
	switch {
	case err != nil:
		fault = err.Error()
	case strings.Contains(cfg.Issuer, "?"):
		fault = "has a query; remove ? and what follows"
	case strings.Contains(u.Path, "/.well-known/"):
		fault = "is the discovery document; remove /.well-known and what follows"
	case cfg.Type == typeEntra:
		fault = entraIssuerFault(u)
	case graphByLoginHost[u.Host] != "":
		fault = "belongs to Microsoft Entra ID; set type: entra"
	case cfg.Type == typeOkta && oktaAdminPattern.MatchString(u.Hostname()):
		fault = "is the Okta admin console; remove -admin from the host"
	case cfg.Type == typeOkta && (!oktaPathPattern.MatchString(u.Path) || u.Path == "/oauth2/v1"):
		fault = "is not an Okta issuer; write https://DOMAIN or https://DOMAIN/oauth2/SERVER, with no slash at the end"
	}
	if fault == "" {
		return ""
	}
	return fmt.Sprintf("%q %s", cfg.Issuer, fault)
}

func entraIssuerFault(u *url.URL) string {
	const cure = "write https://login.microsoftonline.com/TENANT/v2.0, where TENANT is the Directory (tenant) ID in lower case"
	tenant := entraTenant(u.String())
	switch {
	case slices.Contains([]string{"common", "organizations", "consumers", personalAccountsTenant}, strings.ToLower(tenant)):
		return "would let in people from outside your tenant; " + cure
	case !entraPathPattern.MatchString(u.Path):
		return "is not a v2.0 issuer; " + cure
	case !tenantGUIDPattern.MatchString(tenant):
		return "does not name the tenant by its GUID; " + cure
	}
	return ""
}

func checkScopes(cfg *configv1.IdentityProvider, add func(field, message string)) {
	scopes := cfg.GetScopes()
	if len(scopes) == 0 {
		return
	}
	for i, scope := range scopes {
		switch {
		case !scopePattern.MatchString(scope):
			add(problem.At("scopes", i), fmt.Sprintf("%q is not one scope; list each by itself, such as [openid, email]", scope))
		case scope == "groups" && cfg.Type == typeEntra:
			add(problem.At("scopes", i), "Entra has no groups scope; remove it, and add a groups claim under Token configuration")
		}
	}
	if !slices.Contains(scopes, "openid") {
		add("scopes", "lacks openid, without which there is no ID token; add it")
	}
	if cfg.Type == typeEntra && !slices.Contains(scopes, "profile") {
		add("scopes", "lacks profile, without which Entra leaves out the person's object id; add it")
	}
}

func checkEntra(cfg *configv1.IdentityProvider, add func(field, message string)) {
	switch {
	case cfg.ClientSecret == "" && cfg.ClientCertificate == "":
		add("client_secret", "is missing; set it, or client_certificate, from an environment variable: ${NAME}")
	case cfg.ClientSecret != "" && cfg.ClientCertificate != "":
		add("client_certificate", "is set beside client_secret; remove one of them")
	case tenantGUIDPattern.MatchString(cfg.ClientSecret):
		add("client_secret", "looks like the Secret ID; copy the secret's Value")
	case cfg.ClientCertificate != "":
		if _, err := parseCertificate(cfg.ClientCertificate); err != nil {
			add("client_certificate", err.Error())
		}
	}
	if cfg.GraphUrl == "" {
		if issuerFault(cfg) == "" && graphURL(cfg) == "" {
			add("graph_url", "is missing, and the issuer is in no cloud that emas knows; set it to that cloud's Microsoft Graph")
		}
		return
	}
	if u, err := uri.ParseSecure(cfg.GraphUrl); err != nil {
		add("graph_url", fmt.Sprintf("%q %v", cfg.GraphUrl, err))
	} else if graphURL(cfg) != u.Scheme+"://"+u.Host {
		add("graph_url", fmt.Sprintf("%q has more than a host; write %s://%s", cfg.GraphUrl, u.Scheme, u.Host))
	}
}
