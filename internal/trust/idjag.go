package trust

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/go-json-experiment/json"

	"github.com/emas/emas/internal/assertion"
	"github.com/emas/emas/internal/jwks"
	"github.com/emas/emas/internal/token"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

// An Asserter is an issuer whose ID-JAGs are accepted.
type Asserter struct {
	Name      string
	IdP       string // whose people it speaks of
	SingleUse bool
	// Limits is nil for an identity provider, which has none.
	Limits *configv1.AssertionIssuer

	okta bool
}

// IDJAGIssuer returns the iss of a provider's ID-JAGs. Okta's come from the
// org's server, even where people sign in at a custom one.
func IDJAGIssuer(p *configv1.IdentityProvider) string {
	switch org, _, _ := strings.Cut(p.Issuer, "/oauth2/"); {
	case p.IdJagIssuer != "":
		return p.IdJagIssuer
	case p.Type == "okta":
		return org
	}
	return p.Issuer
}

// An IDJAG is an Identity Assertion JWT Authorization Grant.
type IDJAG struct {
	jwt.Claims
	ClientID  string              `json:"client_id"`
	Resources jwt.Audience        `json:"resource"` // one or several
	Scope     string              `json:"scope"`
	Key       *token.Confirmation `json:"cnf"`

	Email         string           `json:"email"`
	EmailVerified *bool            `json:"email_verified"`
	Profile       string           `json:"sub_profile"`
	AuthTime      *jwt.NumericDate `json:"auth_time"`
	ACR           string           `json:"acr"`
	AMR           []string         `json:"amr"`

	From *Asserter `json:"-"`
}

// IDJAG checks all that an assertion shows by itself. An error is
// [ErrUnavailable], or tells an admin what is wrong with it.
func (v *Verifier) IDJAG(ctx context.Context, raw string) (*IDJAG, error) {
	t, err := jwks.Parse(raw)
	if err != nil {
		return nil, err
	}
	if strings.TrimPrefix(strings.ToLower(t.Type()), "application/") != token.IDJAGType {
		return nil, fmt.Errorf("the assertion's typ is %.50q, not %s", t.Type(), token.IDJAGType)
	}
	a := &IDJAG{}
	if json.Unmarshal(t.Unverified(), a) != nil {
		return nil, errors.New("the assertion's claims are malformed")
	}
	if a.From = v.asserters[a.Issuer]; a.From == nil {
		return nil, fmt.Errorf("the issuer %.200q is not trusted; set accept_id_jag on its identity provider, or add it to assertion_issuers", a.Issuer)
	}
	if err := v.verify(ctx, a.Issuer, a.From.Limits.GetJwksUri(), t); err != nil {
		return nil, err
	}
	if err := assertion.Check(&a.Claims, v.audience); err != nil {
		return nil, err
	}
	switch {
	case a.IssuedAt == nil:
		return nil, errors.New("the assertion has no iat")
	case a.ofMachine():
		return nil, errors.New("the assertion's subject is a machine, not a person; give it a client with client_credentials")
	case a.Key != nil && a.Key.Thumbprint == "":
		return nil, errors.New("the assertion's cnf has no jkt, so possession cannot be checked")
	case a.From.Limits != nil && !a.inDomains():
		return nil, fmt.Errorf("the assertion's email %.100q is not a verified one in the domains of %s", a.Email, a.From.Name)
	}
	return a, nil
}

func (a *IDJAG) ofMachine() bool {
	if a.Profile != "" && !slices.Contains(strings.Fields(a.Profile), "user") {
		return true
	}
	// Okta's ids of apps and of agents start so.
	return a.Subject == a.ClientID || a.From.okta && (strings.HasPrefix(a.Subject, "0oa") || strings.HasPrefix(a.Subject, "wlp"))
}

func (a *IDJAG) inDomains() bool {
	_, domain, _ := strings.Cut(a.Email, "@")
	// Some letters outside ASCII fold to ASCII ones, and would match another person.
	plain := !strings.ContainsFunc(a.Email, func(r rune) bool { return r <= ' ' || r > '~' })
	return plain && (a.EmailVerified == nil || *a.EmailVerified) &&
		slices.ContainsFunc(a.From.Limits.Domains, func(d string) bool { return strings.EqualFold(d, domain) })
}
