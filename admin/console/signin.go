package console

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/oauth2"

	"github.com/emas/emas/internal/config"
	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/metadata"
)

const (
	// The trip's cookie has the PKCE verifier and the page to go on to.
	tripCookie   = "trip"
	tripLifetime = 15 * time.Minute
	maxNext      = 1000
)

var (
	errNoURL = &notice{http.StatusServiceUnavailable, "The console has no address yet",
		"Set admin.url in emas.yaml to the address at which admins reach this listener, and restart emas."}
	errOthersTrip = &notice{http.StatusBadRequest, "Sign-in can’t continue", "It began in another browser, or too long ago."}
)

func (c *Console) showSignIn(v *visit) error {
	base := config.AdminURL(c.Config)
	if base == "" {
		return errNoURL
	}
	// The link is absolute, so that the cookie is set on the host that the code returns to.
	address, status := base+Path+"sign-in", http.StatusForbidden
	if v.r.Method == http.MethodGet {
		address += "?next=" + url.QueryEscape(strings.TrimPrefix(v.r.URL.RequestURI(), Path))
		status = http.StatusOK
	}
	return render(v, status, "signin.html", "Sign in", address)
}

func (c *Console) redirectURI() string { return config.AdminURL(c.Config) + policy.ConsoleCallback }

func (c *Console) signIn(v *visit) error {
	trip := url.Values{"state": {rand.Text()}, "verifier": {oauth2.GenerateVerifier()}}
	if next := v.Param("next"); len(next) <= maxNext {
		trip.Set("next", next)
	}
	c.setCookie(v, tripCookie, trip.Encode(), tripLifetime)
	client := oauth2.Config{ClientID: policy.ConsoleClient, RedirectURL: c.redirectURI(), Endpoint: oauth2.Endpoint{AuthURL: c.Config.Issuer + metadata.AuthorizePath}}
	return v.goTo(client.AuthCodeURL(trip.Get("state"),
		oauth2.S256ChallengeOption(trip.Get("verifier")), oauth2.SetAuthURLParam("resource", c.Config.Issuer+policy.AdminPath)))
}

func (c *Console) callback(v *visit) error {
	trip, err := url.ParseQuery(c.cookie(v, tripCookie))
	if err != nil || v.Param("state") == "" || v.Param("state") != trip.Get("state") {
		return errOthersTrip
	}
	c.setCookie(v, tripCookie, "", -time.Second)
	if v.Param("error") != "" {
		return &notice{http.StatusForbidden, "You were not signed in", v.Param("error_description")}
	}
	s := &session{id: rand.Text(), Ends: time.Now().Add(sessionLifetime)}
	err = c.fetchTokens(v, s, url.Values{
		"grant_type": {"authorization_code"}, "code": {v.Param("code")},
		"code_verifier": {trip.Get("verifier")}, "redirect_uri": {c.redirectURI()},
	})
	if err != nil {
		return err
	}
	c.setCookie(v, sessionCookie, s.id, sessionLifetime)
	return v.goTo(config.AdminURL(c.Config) + Path + trip.Get("next"))
}

// signOut ends the grant too, so that the tokens are dead and not merely forgotten.
func (c *Console) signOut(v *visit) error {
	s, err := c.load(v)
	if err == nil {
		if _, err = c.post(v, metadata.RevokePath, url.Values{"token": {s.Refresh}}); err == nil {
			err = c.forget(v, s)
		}
	}
	if err != nil && !errors.Is(err, errNoSession) {
		return err
	}
	return v.goTo(Path)
}

// fetchTokens redeems a code or a refresh token, and saves the session.
func (c *Console) fetchTokens(v *visit, s *session, form url.Values) error {
	reply, err := c.post(v, metadata.TokenPath, form)
	if err != nil {
		return err
	}
	s.Access, s.Refresh = reply.Access, reply.Refresh
	s.Renew = time.Now().Add(time.Duration(reply.ExpiresIn)*time.Second - 30*time.Second)
	return c.save(v, s)
}

type oauthReply struct {
	Access      string `json:"access_token"`
	Refresh     string `json:"refresh_token"`
	ExpiresIn   int    `json:"expires_in"`
	Description string `json:"error_description"`
}

// post calls one of this replica's OAuth endpoints. A refusal is a *notice; an outage is not.
func (c *Console) post(v *visit, path string, form url.Values) (reply oauthReply, err error) {
	form.Set("client_id", policy.ConsoleClient)
	r, w := httptest.NewRequestWithContext(v.ctx, http.MethodPost, path, strings.NewReader(form.Encode())), httptest.NewRecorder()
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	r.RemoteAddr = v.r.RemoteAddr
	c.OAuth.ServeHTTP(w, r)
	switch err := json.UnmarshalRead(w.Body, &reply); {
	case err != nil || w.Code >= http.StatusInternalServerError:
		return reply, fmt.Errorf("%s answered %d: %s", path, w.Code, reply.Description)
	case w.Code != http.StatusOK:
		return reply, &notice{http.StatusForbidden, "You were not signed in", reply.Description}
	}
	return reply, nil
}
