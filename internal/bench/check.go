package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"

	"github.com/emas/emas/internal/token"
)

// One token in so many is verified, since that costs more than issuing it. The
// number is prime, so that in time the sample covers every client and server.
const verifyEvery = 101

// An access is what a token should be for.
type access struct{ client, resource string }

type tokenAnswer struct {
	AccessToken  string `json:"access_token"`
	TokenType    string `json:"token_type"`
	ExpiresIn    int    `json:"expires_in"`
	Scope        string `json:"scope"`
	RefreshToken string `json:"refresh_token"`
}

// requestToken sends a round's nth request, and checks the answer.
func (s *server) requestToken(c *conn, n int, r request, want access) (answer tokenAnswer, err error) {
	if err := post(c, r, &answer); err != nil {
		return answer, err
	}
	switch {
	case answer.AccessToken == "" || answer.TokenType != "Bearer" || answer.ExpiresIn <= 0 || answer.Scope != scope:
		return answer, fmt.Errorf("the answer is not a bearer token with the scope %q: %.300s", scope, c.body.Bytes())
	case s.opaque:
		return answer, nil
	case strings.Count(answer.AccessToken, ".") != 2:
		return answer, errors.New("the access token is not a JWT")
	case n%verifyEvery == 0:
		return answer, s.verify(answer.AccessToken, want)
	}
	return answer, nil
}

func (s *server) verify(accessToken string, want access) error {
	signed, err := jose.ParseSignedCompact(accessToken, []jose.SignatureAlgorithm{jose.ES256})
	if err != nil {
		return err
	}
	payload, err := signed.Verify(s.keys)
	if err != nil {
		return err
	}
	var claims token.Claims
	if err := json.Unmarshal(payload, &claims); err != nil {
		return err
	}
	if signed.Signatures[0].Header.ExtraHeaders[jose.HeaderType] != token.AccessType || claims.Subject == "" || claims.ID == "" {
		return fmt.Errorf("the token is not an RFC 9068 access token: %s", payload)
	}
	return s.checkClaims(&claims, want)
}

// checkClaims checks what a token, or its introspection, says.
func (s *server) checkClaims(claims *token.Claims, want access) error {
	if claims.Issuer != s.issuer() || (access{claims.ClientID, claims.Audience}) != want || claims.Scope != scope || claims.Expires <= time.Now().Unix() {
		return fmt.Errorf("wanted a live token for %v, but got %+v", want, *claims)
	}
	return nil
}
