package check

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/emas/emas/internal/finding"
	"github.com/emas/emas/internal/probe"
	"github.com/emas/emas/metadata"
)

// authentication knocks with no token, and returns the challenge of the last answer.
func (c *Check) authentication(ctx context.Context) (challenge []string, reached bool) {
	current, older := probe.Revisions[0], probe.Revisions[1]
	for _, m := range []probe.Message{probe.Opening(current), {Method: "tools/list", Revision: current}, probe.Opening(older), {Method: "tools/list", Revision: older}} {
		a, err := c.client(nil).Send(ctx, m)
		if err != nil {
			c.add("authentication", finding.Fail, fmt.Sprintf("the server gave no answer: %.300v", err), "start it, or correct its resource in the policy; emas itself must be able to reach it")
			return nil, false
		}
		if challenge = a.Header.Values("WWW-Authenticate"); a.Status != http.StatusUnauthorized {
			c.add("authentication", finding.Fail, fmt.Sprintf("%s with no token got %v", m.Method, a), useGuard+"answer 401 to every request with no token")
			return challenge, true
		}
	}
	c.pass("authentication", "requests with no token get 401")
	return challenge, true
}

// discovery follows the way from a challenge to the issuer.
func (c *Check) discovery(ctx context.Context, header []string) {
	resource, _ := url.Parse(c.Server.Resource) // policy has checked it
	origin := resource.Scheme + "://" + resource.Host
	location, scopes := c.challenge(header, origin, metadata.ResourceURL(resource).String())
	c.dynamicRegistration(ctx, origin)

	var doc metadata.Resource
	if err := fetch(ctx, c.HTTP, location, &doc); err != nil {
		c.add("metadata", finding.Fail, fmt.Sprintf("%.200q: %.200v", location, err), "serve the RFC 9728 document there, or route that path to the guard")
		return
	}
	if doc.Resource == c.Server.Resource {
		c.pass("metadata", "the RFC 9728 document names this resource")
	} else {
		c.add("metadata", finding.Fail, fmt.Sprintf("the document names the resource %.200q", doc.Resource), "set resource to exactly "+c.Server.Resource)
	}
	if slices.Equal(doc.AuthorizationServers, []string{c.Issuer}) {
		c.pass("issuer", "the document names this issuer, and no other")
	} else {
		c.add("issuer", finding.Fail, fmt.Sprintf("the document names the issuers %.300s", fmt.Sprintf("%q", doc.AuthorizationServers)),
			"set authorization_servers to exactly "+c.Issuer+"; clients compare it letter for letter")
	}
	beyond := slices.DeleteFunc(append(scopes, doc.Scopes...), func(s string) bool { return slices.Contains(c.Server.Baseline, s) })
	if len(beyond) == 0 {
		c.pass("baseline", "no scope beyond the baseline is advertised")
	} else {
		c.add("baseline", finding.Fail, fmt.Sprintf("it advertises %.300q, which clients will ask for at once", strings.Join(beyond, " ")),
			fmt.Sprintf("list only %q in scopes_supported and in the 401 challenge", c.Server.Baseline))
	}
}

// challenge returns where to find the document, and the scopes that are asked for.
func (c *Check) challenge(header []string, origin, wellKnown string) (location string, scopes []string) {
	fix := fmt.Sprintf("send WWW-Authenticate: Bearer resource_metadata=%q with each 401", wellKnown)
	challenges, _ := oauthex.ParseWWWAuthenticate(header) // what a client cannot parse is no challenge
	i := slices.IndexFunc(challenges, func(ch oauthex.Challenge) bool { return ch.Scheme == "bearer" || ch.Scheme == "dpop" })
	if i < 0 {
		c.add("challenge", finding.Fail, "there is no Bearer or DPoP challenge", fix)
		return wellKnown, nil
	}
	switch location = challenges[i].Params["resource_metadata"]; {
	case location == "":
		c.add("challenge", finding.Warn, "the challenge does not say where the metadata is, so clients must guess", fix)
		location = wellKnown
	case !strings.HasPrefix(location, origin+"/"):
		c.add("challenge", finding.Fail, fmt.Sprintf("the challenge points to another host, which was not asked: %.200q", location), fix)
		location = wellKnown
	default:
		c.pass("challenge", "the challenge points to the metadata")
	}
	return location, strings.Fields(challenges[i].Params["scope"])
}

func (c *Check) dynamicRegistration(ctx context.Context, origin string) {
	var doc struct {
		Endpoint string `json:"registration_endpoint"`
	}
	err := fetch(ctx, c.HTTP, origin+metadata.ServerPath, &doc)
	_, unreachable := errors.AsType[*url.Error](err)
	status, answered := errors.AsType[statusError](err)
	switch {
	case unreachable || answered && (status/100 != 4 || status == http.StatusTooManyRequests):
		c.add("dynamic_registration", finding.NoEvidence, "its host's metadata could not be read", "check again")
	case doc.Endpoint != "":
		c.deprecated("dynamic_registration", "the server's host advertises a registration endpoint of its own")
	default:
		c.pass("dynamic_registration", "neither emas nor the server's host advertises it")
	}
}

type statusError int

func (s statusError) Error() string { return fmt.Sprintf("HTTP %d", int(s)) }

func fetch[Document any](ctx context.Context, web *http.Client, location string, into *Document) error {
	const largest = 64 << 10
	r, err := http.NewRequestWithContext(ctx, http.MethodGet, location, nil)
	if err != nil {
		return err
	}
	response, err := web.Do(r)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return statusError(response.StatusCode)
	}
	return json.UnmarshalRead(io.LimitReader(response.Body, largest), into)
}
