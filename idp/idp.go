// Package idp signs people in at a company's identity provider, and asks it
// later whether they still belong. It speaks OpenID Connect, and knows where
// Okta and Microsoft Entra ID depart from it.
//
// A sign-in is [NewAttempt], [Provider.AuthURL] and [Provider.Finish]. The
// package stores nothing: the caller keeps the attempt, ties it to the browser
// and seals the refresh token for [Provider.Recheck].
//
// Every error from a provider matches one of [ErrUnavailable], [ErrRefused],
// [ErrSignInEnded] and [ErrAccountGone], which tell the caller what to do. The
// text is for admins, and holds no token, code or secret.
package idp

import (
	"cmp"
	"crypto/tls"
	"net/http"
	"strings"
	"time"

	"github.com/emas/emas/internal/problem"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

const (
	typeOIDC  = "oidc"
	typeOkta  = "okta"
	typeEntra = "entra"
)

// A Provider is one identity provider. It is safe for concurrent use.
type Provider struct {
	cfg         *configv1.IdentityProvider
	callbackURL string
	now         func() time.Time

	metadata *cache[*metadata]
	keys     *keySet
	token    *endpoint
	userinfo *endpoint

	// Entra only.
	tenant      string
	graph       *graph
	certificate *tls.Certificate // nil with a client secret
}

// New returns the provider that cfg describes, which sends browsers back to
// callbackURL. It makes no request, so emas starts while the provider is down.
func New(cfg *configv1.IdentityProvider, callbackURL string, client *http.Client) (*Provider, error) {
	return newProvider(cfg, callbackURL, client, time.Now)
}

func newProvider(cfg *configv1.IdentityProvider, callbackURL string, client *http.Client, now func() time.Time) (*Provider, error) {
	var problems problem.List
	Check(cfg, cfg.GetName(), &problems)
	if err := problems.Err(); err != nil {
		return nil, err
	}
	p := &Provider{
		cfg:         cfg,
		callbackURL: callbackURL,
		now:         now,
		token:       newEndpoint("the token endpoint", client, now),
		userinfo:    newEndpoint("the userinfo endpoint", client, now),
	}
	p.metadata = newMetadataCache(cfg, newEndpoint("discovery", client, now), now)
	p.keys = newKeySet(p.metadata, newEndpoint("the key set", client, now), now)
	if cfg.Type == typeEntra {
		p.tenant = entraTenant(cfg.Issuer)
		p.graph = newGraph(graphURL(cfg), newEndpoint("Microsoft Graph", client, now), p.requestToken, now)
	}
	if cfg.ClientCertificate != "" {
		var err error
		if p.certificate, err = parseCertificate(cfg.ClientCertificate); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// Name returns the provider's name in policy.
func (p *Provider) Name() string { return p.cfg.Name }

// Title returns the name to show to people.
func (p *Provider) Title() string { return cmp.Or(p.cfg.Title, p.cfg.Name) }

// Domains returns the email domains whose people sign in here, in lower case.
func (p *Provider) Domains() []string {
	var domains []string
	for _, domain := range p.cfg.Domains {
		domains = append(domains, strings.ToLower(domain))
	}
	return domains
}

func (p *Provider) groupsClaim() string { return cmp.Or(p.cfg.GroupsClaim, "groups") }

// isOktaCustomServer tells a custom authorization server from the org's own.
func (p *Provider) isOktaCustomServer() bool {
	return p.cfg.Type == typeOkta && strings.Contains(p.cfg.Issuer, "/oauth2/")
}
