package hooks

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/go-json-experiment/json"

	"github.com/emas/emas/internal/assertion"
	"github.com/emas/emas/internal/directory"
	"github.com/emas/emas/internal/jwks"
	"github.com/emas/emas/internal/safehttp"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

const logoutType = "global-token-revocation+jwt"

// A logout is one provider's Global Token Revocation endpoint.
type logout struct {
	provider *configv1.IdentityProvider
	url      string
	issuers  []string
	keyURLs  *safehttp.Cache[string] // by discovery document
	keys     *jwks.Cache
}

func newLogout(p *configv1.IdentityProvider, url string, outbound *safehttp.Client) *logout {
	issuers := []string{p.Issuer}
	// The org signs, even if people sign in at one of its custom authorization servers.
	if org, _, custom := strings.Cut(p.Issuer, "/oauth2/"); custom && p.Type == "okta" {
		issuers = append(issuers, org)
	}
	keyURLs := safehttp.NewCache(outbound, safehttp.CacheOptions[string]{
		MaxBytes: 1 << 20, MaxLifetime: time.Hour, OutageLifetime: 24 * time.Hour, Now: time.Now,
		Parse: func(_ string, body []byte) (string, error) {
			var document struct {
				KeysURL string `json:"jwks_uri"`
			}
			err := json.Unmarshal(body, &document)
			return document.KeysURL, err
		},
	})
	return &logout{p, url, issuers, keyURLs, jwks.NewCache(outbound)}
}

func (l *logout) receive(c *call) error {
	claims, err := l.authenticate(c)
	if err != nil {
		return err
	}
	c.trusted, c.cause.Event, c.cause.EventID = true, "global token revocation", claims.ID
	body, err := c.body()
	if err != nil {
		return err
	}
	who, err := l.subject(body)
	if err != nil {
		return err
	}
	// No claim covers the body, so the key also stops the JWT being used for someone else.
	out, err := c.report([]directory.Signal{{Action: directory.SignOut, Who: who, Key: claims.ID}})
	switch {
	case err != nil:
		return err
	case out.Repeated != "":
		return unauthenticated(assertion.ErrReplayed.Error())
	case out.Receipt == nil:
		return invalid(http.StatusNotFound, "That person has never signed in here.")
	}
	c.w.WriteHeader(http.StatusNoContent)
	return nil
}

func (l *logout) authenticate(c *call) (*jwt.Claims, error) {
	token, err := jwks.Parse(strings.TrimPrefix(c.r.Header.Get("Authorization"), "Bearer "))
	if err != nil {
		return nil, unauthenticated(err.Error())
	}
	claims := &jwt.Claims{}
	switch {
	case token.Type() != logoutType:
		return nil, unauthenticated("the JWT's typ is not " + logoutType)
	case json.Unmarshal(token.Unverified(), claims) != nil || !slices.Contains(l.issuers, claims.Issuer):
		return nil, unauthenticated("the JWT's iss is not " + l.provider.Issuer)
	}
	keysURL, err := l.keyURLs.Get(c.r.Context(), strings.TrimSuffix(claims.Issuer, "/")+"/.well-known/openid-configuration")
	if err != nil {
		return nil, fmt.Errorf("find the provider's keys: %w", err)
	}
	if _, err := l.keys.Verify(c.r.Context(), keysURL, token); errors.Is(err, jwks.ErrSignature) {
		return nil, unauthenticated(err.Error())
	} else if err != nil {
		return nil, fmt.Errorf("read the provider's keys: %w", err)
	}
	if err := assertion.Check(claims, l.url); err != nil {
		return nil, unauthenticated(err.Error())
	}
	if claims.Subject != l.provider.ClientId {
		return nil, unauthenticated("the JWT's sub is not the client_id of emas")
	}
	return claims, nil
}

// subject reads an RFC 9493 identifier, and keeps it to this provider's people.
func (l *logout) subject(body []byte) (directory.Who, error) {
	var request struct {
		Subject struct {
			Format string `json:"format"`
			Email  string `json:"email"`
			Issuer string `json:"iss"`
			Sub    string `json:"sub"`
			ID     string `json:"id"`
		} `json:"sub_id"`
	}
	err := json.Unmarshal(body, &request)
	switch s := request.Subject; {
	case err != nil:
	case s.Format == "email" && s.Email != "":
		return directory.Who{Provider: l.provider.Name, Emails: []string{s.Email}}, nil
	case s.Format == "iss_sub" && s.Sub != "" && slices.Contains(l.issuers, s.Issuer):
		return directory.AtProvider(l.provider.Name, s.Sub), nil
	case s.Format == "opaque" && s.ID != "":
		return directory.AtProvider(l.provider.Name, s.ID), nil
	}
	return directory.Who{}, invalid(http.StatusBadRequest, "The body needs a sub_id whose format is email, opaque, or iss_sub with this provider's issuer.")
}
