package clients

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/go-json-experiment/json"

	"github.com/emas/emas/internal/assertion"
	"github.com/emas/emas/internal/jwks"
	"github.com/emas/emas/internal/refusal"
	"github.com/emas/emas/internal/registry"
	"github.com/emas/emas/internal/safehttp"
	"github.com/emas/emas/internal/store"
	"github.com/emas/emas/internal/trust"
	"github.com/emas/emas/metadata/cimd"
)

// Credentials are what a request says about its client. At most one of Secret
// and Assertion is set, and with an assertion the id may be left out.
type Credentials struct {
	ID, Secret, Assertion string
}

// ErrAuthentication refuses a client's credentials.
var ErrAuthentication = refusal.InvalidClient.Say("Client authentication failed.")

// Authenticate returns the client that the credentials prove and whether they
// proved anything: a public client needs none.
func (s *Service) Authenticate(ctx context.Context, state *registry.State, creds Credentials) (c *Client, proven bool, err error) {
	if creds.Assertion != "" {
		c, err := s.authenticateAssertion(ctx, state, creds)
		return c, err == nil, err
	}
	if creds.ID == "" {
		return nil, false, refusal.InvalidClient.Say("The request has no client_id.")
	}
	switch c, err := s.Resolve(ctx, state, creds.ID); {
	case err != nil:
		return nil, false, err
	case creds.Secret == "" && c.Public:
		return c, false, nil
	case creds.Secret == "":
		return nil, false, ErrAuthentication.Because("the client is confidential, but sent no secret or assertion")
	case !c.TakesSecret():
		return nil, false, ErrAuthentication.Because("the client is identified by a document, keys or a workload, so no secret works for it")
	case !state.SecretMatches(registry.ClientOwner(c.Client), creds.Secret):
		return nil, false, ErrAuthentication.Because("the secret is wrong or was replaced, or the client has none")
	default:
		return c, true, nil
	}
}

// A JWT made for another purpose must not pass as a client's.
var assertionTypes = []string{"", "jwt", "jose", "client-authentication+jwt"}

// authenticateAssertion is private_key_jwt (RFC 7523, section 2.2), or a workload's JWT from its platform.
func (s *Service) authenticateAssertion(ctx context.Context, state *registry.State, creds Credentials) (*Client, error) {
	t, err := jwks.Parse(creds.Assertion)
	if err != nil {
		return nil, ErrAuthentication.Because(err.Error())
	}
	var claims jwt.Claims
	switch listed := state.Policy.Client(creds.ID); {
	case json.Unmarshal(t.Unverified(), &claims) != nil:
		return nil, ErrAuthentication.Because("the assertion's claims are malformed")
	case !slices.Contains(assertionTypes, strings.ToLower(t.Type())):
		return nil, ErrAuthentication.Because("the assertion's typ is that of another kind of JWT")
	case listed != nil && listed.Doc.Workload != nil:
		if err := s.trust.Workload(ctx, listed.Doc.Workload, t, &claims); errors.Is(err, trust.ErrUnavailable) {
			return nil, err
		} else if err != nil {
			return nil, ErrAuthentication.Because(err.Error())
		}
		return s.Resolve(ctx, state, creds.ID)
	case claims.Issuer != claims.Subject || creds.ID != "" && creds.ID != claims.Subject:
		return nil, ErrAuthentication.Because("the assertion's iss and sub must both be the client_id")
	}
	c, err := s.Resolve(ctx, state, claims.Subject)
	if err != nil {
		return nil, err
	}
	if err := s.verify(ctx, c.Document, t); errors.Is(err, safehttp.ErrUnavailable) {
		return nil, err
	} else if err != nil {
		return nil, ErrAuthentication.Because(err.Error())
	}
	if err := assertion.Check(&claims, s.audiences...); err != nil {
		return nil, ErrAuthentication.Because(err.Error())
	}
	err = s.store.Update(ctx, func(tx *store.Tx) error { return assertion.Spend(tx, &claims) })
	if errors.Is(err, assertion.ErrReplayed) {
		return nil, ErrAuthentication.Because(err.Error())
	}
	return c, err
}

func (s *Service) verify(ctx context.Context, doc *cimd.Document, t *jwks.Token) error {
	if !slices.Contains(doc.AuthMethods, cimd.AuthPrivateKeyJWT) {
		return errors.New("the client has no keys")
	}
	if doc.JWKSURI != "" {
		_, err := s.keys.Verify(ctx, doc.JWKSURI, t)
		return err
	}
	set, err := jwks.ParseSet(doc.JWKS)
	if err == nil {
		_, err = set.Verify(t)
	}
	return err
}
