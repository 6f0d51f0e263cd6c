// Package trust verifies JWTs from the issuers that an admin has configured:
// ID-JAGs, and the tokens that platforms give to workloads.
package trust

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/emas/emas/internal/jwks"
	"github.com/emas/emas/internal/safehttp"
	"github.com/emas/emas/metadata"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

// A Verifier knows the trusted issuers, and caches their keys. It is safe for concurrent use.
type Verifier struct {
	audience  string
	asserters map[string]*Asserter                // by issuer URL
	platforms map[string]*configv1.WorkloadIssuer // by name

	discovery *safehttp.Cache[discovery]
	keys      *jwks.Cache
}

type discovery struct {
	Issuer  string `json:"issuer"`
	JWKSURI string `json:"jwks_uri"`
}

// New returns a verifier that fetches through web, which may reach internal hosts.
func New(cfg *configv1.Config, web *safehttp.Client) *Verifier {
	v := &Verifier{
		audience: cfg.Issuer, asserters: map[string]*Asserter{}, platforms: map[string]*configv1.WorkloadIssuer{},
		keys: jwks.NewCache(web),
		discovery: safehttp.NewCache(web, safehttp.CacheOptions[discovery]{
			Parse: func(_ string, body []byte) (d discovery, err error) {
				err = json.Unmarshal(body, &d)
				return d, err
			},
			MaxBytes: 256 << 10, MaxLifetime: 24 * time.Hour, OutageLifetime: 7 * 24 * time.Hour, Now: time.Now,
		}),
	}
	for _, p := range cfg.IdentityProviders {
		if p.AcceptIdJag {
			v.asserters[IDJAGIssuer(p)] = &Asserter{Name: p.Name, IdP: p.Name, SingleUse: p.IdJagSingleUse, okta: p.Type == "okta"}
		}
	}
	for _, a := range cfg.AssertionIssuers {
		v.asserters[a.Issuer] = &Asserter{Name: a.Name, IdP: cmp.Or(a.PeopleFrom, a.Name), SingleUse: a.SingleUse, Limits: a}
	}
	for _, w := range cfg.WorkloadIssuers {
		v.platforms[w.Name] = w
	}
	return v
}

// ErrUnavailable means that an issuer's keys cannot be had, which says nothing about the JWT.
var ErrUnavailable = errors.New("the issuer's keys cannot be fetched")

// verify checks a signature with the issuer's own keys and no other's.
func (v *Verifier) verify(ctx context.Context, issuer, jwksURI string, t *jwks.Token) error {
	if jwksURI == "" {
		d, err := v.discovery.Get(ctx, strings.TrimSuffix(issuer, "/")+metadata.OpenIDPath)
		if err == nil && d.Issuer != issuer {
			err = fmt.Errorf("its discovery document names the issuer %q", d.Issuer)
		}
		if err != nil {
			return fmt.Errorf("%w: %s: %w", ErrUnavailable, issuer, err)
		}
		jwksURI = d.JWKSURI
	}
	_, err := v.keys.Verify(ctx, jwksURI, t)
	if err != nil && !errors.Is(err, jwks.ErrSignature) {
		return fmt.Errorf("%w: %s: %w", ErrUnavailable, issuer, err)
	}
	return err
}
