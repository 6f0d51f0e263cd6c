package idp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/oauth2"
)

const (
	graphTimeout  = 20 * time.Second // for all of one person's pages and pauses
	graphAttempts = 4                // for each page
	graphMaxPages = 200
)

// objectIDPattern keeps a subject to one path segment, and keeps out sign-in
// names, which Graph would also accept but which can pass to another person.
var objectIDPattern = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

// DirectoryGroups asks Entra for the ids of a person's groups, nested ones
// included, with no need of a sign-in. It returns ErrAccountGone if the account
// is deleted or disabled. Only type entra has a directory.
func (p *Provider) DirectoryGroups(ctx context.Context, subject string) ([]string, error) {
	if p.graph == nil {
		return nil, fmt.Errorf("%w: only type entra has a directory that emas can read", ErrUnavailable)
	}
	if err := p.graph.checkAccount(ctx, subject); err != nil {
		return nil, err
	}
	return p.graph.groups(ctx, subject)
}

// graph reads Microsoft Graph as the application itself.
type graph struct {
	origin   string
	endpoint *endpoint
	token    *cache[string]
	now      func() time.Time
}

func newGraph(origin string, e *endpoint, requestToken func(context.Context, url.Values) (*oauth2.Token, error), now func() time.Time) *graph {
	fetch := func(ctx context.Context) (string, time.Duration, error) {
		token, err := requestToken(ctx, url.Values{"grant_type": {"client_credentials"}, "scope": {origin + "/.default"}})
		if err != nil {
			return "", 0, err
		}
		return token.AccessToken, time.Until(token.Expiry).Truncate(time.Second) / 10 * 9, nil
	}
	return &graph{origin: origin, endpoint: e, token: &cache[string]{fetch: fetch, now: now}, now: now}
}

func (g *graph) userURL(objectID string) (string, error) {
	if !objectIDPattern.MatchString(objectID) {
		return "", fmt.Errorf("%w: %q is not an Entra object id", ErrRefused, clip(objectID))
	}
	return g.origin + "/v1.0/users/" + objectID, nil
}

func (g *graph) checkAccount(ctx context.Context, objectID string) error {
	ctx, cancel := context.WithTimeout(ctx, graphTimeout)
	defer cancel()
	userURL, err := g.userURL(objectID)
	if err != nil {
		return err
	}
	type user struct {
		Enabled *bool `json:"accountEnabled"` // null if we may not read it
	}
	account, err := graphGet[user](ctx, g, userURL+"?$select=id,accountEnabled")
	switch {
	case isMissingObject(err):
		return fmt.Errorf("%w: the account is not in the directory", ErrAccountGone)
	case err != nil:
		return err
	case account.Enabled == nil:
		return fmt.Errorf("%w: Microsoft Graph does not say whether the account is enabled; %s", ErrUnavailable, graphPermissionCure)
	case !*account.Enabled:
		return fmt.Errorf("%w: the account is disabled", ErrAccountGone)
	}
	return nil
}

// isMissingObject insists on Graph's own error code, so that the 404 of a wrong
// graph_url or a proxy does not revoke everyone.
func isMissingObject(err error) bool {
	var body struct {
		Error struct {
			Code string `json:"code"`
		} `json:"error"`
	}
	answer, ok := errors.AsType[*statusError](err)
	return ok && answer.status == http.StatusNotFound &&
		json.Unmarshal(answer.body, &body) == nil && body.Error.Code == "Request_ResourceNotFound"
}

// groups returns all of a person's groups, or none and an error.
func (g *graph) groups(ctx context.Context, objectID string) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, graphTimeout)
	defer cancel()
	userURL, err := g.userURL(objectID)
	if err != nil {
		return nil, err
	}
	type page struct {
		Next    string `json:"@odata.nextLink"`
		Objects []struct {
			Type string `json:"@odata.type"`
			ID   string `json:"id"`
		} `json:"value"`
	}
	// Graph can filter by type itself, but only from an index that may be stale.
	next := userURL + "/transitiveMemberOf?$select=id&$top=999"
	var groups []string
	for range graphMaxPages {
		current, err := graphGet[page](ctx, g, next)
		if err != nil {
			return nil, err
		}
		if current.Objects == nil {
			return nil, fmt.Errorf("%w: Microsoft Graph sent no list of groups; check graph_url", ErrUnavailable)
		}
		for _, object := range current.Objects {
			if object.Type == "#microsoft.graph.group" {
				groups = append(groups, object.ID)
			}
		}
		if next = current.Next; next == "" {
			return sortedSet(groups), nil
		}
		if !strings.HasPrefix(next, g.origin+"/") {
			return nil, fmt.Errorf("%w: Microsoft Graph put its next page outside %s, where emas will not send its token; check graph_url", ErrUnavailable, g.origin)
		}
	}
	return nil, fmt.Errorf("%w: Microsoft Graph sent more than %d pages of groups", ErrUnavailable, graphMaxPages)
}

const graphPermissionCure = "give the application the Microsoft Graph application permission User.Read.All, and grant admin consent"

// graphGet fetches one document, and waits out throttling if ctx leaves time.
func graphGet[T any](ctx context.Context, g *graph, url string) (T, error) {
	var none T
	for attempt := 1; ; attempt++ {
		token, err := g.token.get(ctx)
		if err != nil {
			return none, err
		}
		document, _, err := getJSON[T](ctx, g.endpoint, url, token)
		throttled, isThrottled := errors.AsType[*throttledError](err)
		answer, isAnswer := errors.AsType[*statusError](err)
		switch {
		case isThrottled && attempt < graphAttempts && wait(ctx, throttled.reset.Sub(g.now())):
		case isAnswer && answer.status == http.StatusUnauthorized && attempt == 1:
			g.token.forget()
		case isAnswer && answer.status == http.StatusForbidden:
			g.token.forget() // permissions are in the token, so the cure needs a new one
			return none, fmt.Errorf("%w; %s", err, graphPermissionCure)
		default:
			return document, err
		}
	}
}

// wait pauses for d. It reports false, at once, if ctx would end first.
func wait(ctx context.Context, d time.Duration) bool {
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < d {
		return false
	}
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
