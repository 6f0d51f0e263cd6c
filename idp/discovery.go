package idp

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/emas/emas/internal/uri"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

// The discovery document and the keys are fetched again every hour, and the
// last good copy serves for a day.
const (
	documentLifetime = time.Hour
	documentGrace    = 24 * time.Hour
)

// metadata is what emas uses of a discovery document.
type metadata struct {
	Issuer        string   `json:"issuer"`
	AuthURL       string   `json:"authorization_endpoint"`
	TokenURL      string   `json:"token_endpoint"`
	UserinfoURL   string   `json:"userinfo_endpoint"`
	KeysURL       string   `json:"jwks_uri"`
	Scopes        []string `json:"scopes_supported"`
	AuthMethods   []string `json:"token_endpoint_auth_methods_supported"`
	IssInCallback bool     `json:"authorization_response_iss_parameter_supported"`
}

func newMetadataCache(cfg *configv1.IdentityProvider, e *endpoint, now func() time.Time) *cache[*metadata] {
	// oidc.NewProvider cannot add the query that Entra needs, and puts whole
	// response bodies in its errors.
	location := strings.TrimSuffix(cfg.Issuer, "/") + "/.well-known/openid-configuration"
	if cfg.CustomSigningKey {
		location += "?appid=" + url.QueryEscape(cfg.ClientId)
	}
	fetch := func(ctx context.Context) (*metadata, time.Duration, error) {
		m, _, err := getJSON[metadata](ctx, e, location, "")
		if err != nil {
			return nil, 0, fmt.Errorf("%w; check issuer, and that emas can reach %s", err, location)
		}
		if err := m.check(cfg.Issuer); err != nil {
			return nil, 0, fmt.Errorf("%w: discovery: %w", ErrUnavailable, err)
		}
		return &m, documentLifetime, nil
	}
	return &cache[*metadata]{fetch: fetch, grace: documentGrace, now: now}
}

func (m *metadata) check(issuer string) error {
	if m.Issuer != issuer {
		return fmt.Errorf("the provider calls itself %q, not %q; if that is the right provider, set issuer to it", clip(m.Issuer), issuer)
	}
	urls := []string{m.AuthURL, m.TokenURL, m.KeysURL}
	if m.UserinfoURL != "" {
		urls = append(urls, m.UserinfoURL)
	}
	for _, raw := range urls {
		if raw == "" {
			return errors.New("the document lacks authorization_endpoint, token_endpoint or jwks_uri")
		}
		u, err := uri.ParseSecure(raw)
		if err != nil {
			return fmt.Errorf("the endpoint %q %w", clip(raw), err)
		}
		if u.Scheme != "https" && strings.HasPrefix(issuer, "https:") {
			return fmt.Errorf("the endpoint %q must use https, as the issuer does", clip(raw))
		}
	}
	return nil
}
