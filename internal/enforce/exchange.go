package enforce

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/emas/emas/metadata"
)

const (
	handleHeader    = "Emas-Call"
	exchangeTimeout = 10 * time.Second
)

// Exchange trades the token of an open call, which the server never sees, for
// one to another server.
func (g *Guard) Exchange(ctx context.Context, h http.Header, resource string, scopes []string) (string, error) {
	handle, open := h.Get(handleHeader), g.open.list()
	i := slices.IndexFunc(open, func(c *call) bool { return c.handle == handle })
	if handle == "" || i < 0 {
		return "", errors.New("exchange needs the header of a request that is still open, at a server whose policy has calls")
	}
	form := url.Values{
		"grant_type": {metadata.TokenExchangeGrant}, "subject_token_type": {metadata.AccessTokenType},
		"subject_token": {open[i].token}, "resource": {resource}, "scope": {strings.Join(scopes, " ")},
	}
	ctx, cancel := context.WithTimeout(ctx, exchangeTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, g.issuer+metadata.TokenPath, strings.NewReader(form.Encode()))
	if err != nil {
		return "", err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	request.Header.Set("Authorization", g.feed.authorization)
	response, err := g.feed.http.Do(request)
	if err != nil {
		return "", fmt.Errorf("exchange a token: %w", err)
	}
	defer response.Body.Close()
	var answer struct {
		AccessToken string `json:"access_token"`
		Description string `json:"error_description"`
	}
	if json.UnmarshalRead(io.LimitReader(response.Body, 64<<10), &answer) != nil || answer.AccessToken == "" {
		return "", fmt.Errorf("exchange a token: HTTP %d: %s", response.StatusCode, answer.Description)
	}
	return answer.AccessToken, nil
}
