package authz

import (
	"crypto/hmac"
	"crypto/rand"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/emas/emas/internal/grant"
	"github.com/emas/emas/internal/limit"
	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/refusal"
	"github.com/emas/emas/internal/registry"
	"github.com/emas/emas/internal/store"
)

// A device is an RFC 8628 request that waits for a person, under its user code.
type device struct {
	Client   string    `json:"client"`
	Resource string    `json:"resource"`
	Scopes   []string  `json:"scopes,omitempty"`
	Salt     string    `json:"salt"`
	Expires  time.Time `json:"expires"`
	// Answered with no Grant means declined.
	Answered bool   `json:"answered,omitzero"`
	Grant    string `json:"grant,omitzero"`
}

const (
	devices        store.Table[device] = "device"
	devicePagePath                     = "/device"
	deviceLifetime                     = 10 * time.Minute
	pollInterval                       = 5 * time.Second
	// No vowels, so no words, and nothing that looks like a digit.
	userCodeLetters = "BCDFGHJKLMNPQRSTVWXZ"
)

func (d *device) code(state *registry.State, userCode string) string {
	return userCode + "." + state.Keys.MAC("device", userCode+d.Salt)
}

// userCodeIn returns the first eight code letters of what was typed, as XXXX-XXXX.
func userCodeIn(typed string) string {
	letters := strings.Map(func(r rune) rune {
		if strings.ContainsRune(userCodeLetters, r) {
			return r
		}
		return -1
	}, strings.ToUpper(typed))
	if len(letters) < 8 {
		return ""
	}
	return letters[:4] + "-" + letters[4:8]
}

type deviceResponse struct {
	DeviceCode  string `json:"device_code"`
	UserCode    string `json:"user_code"`
	URI         string `json:"verification_uri"`
	CompleteURI string `json:"verification_uri_complete"`
	ExpiresIn   int    `json:"expires_in"`
	Interval    int    `json:"interval"`
}

func (s *Server) startDevice(c *call) error {
	form, client, err := s.clientForm(c)
	if err != nil {
		return err
	}
	if !client.client.MayUse(policy.DeviceCode) {
		return errGrantType
	}
	server, err := c.ownServer(form["resource"], client.client.Client)
	if err != nil {
		return err
	}
	d := &device{Client: client.GetID(), Resource: server.Resource, Salt: rand.Text(), Expires: time.Now().Add(deviceLifetime)}
	if d.Scopes, err = c.scopes(form); err != nil {
		return err
	}
	if err := s.chargeSignIn(c, len(form.Get("scope"))+400); err != nil {
		return err
	}
	userCode := userCodeIn(rand.Text() + rand.Text() + rand.Text())
	err = s.Store.Update(c.ctx, func(tx *store.Tx) error {
		if _, err := devices.Get(tx, userCode); !errors.Is(err, store.ErrNotFound) {
			return errors.Join(errors.New("the user code is taken"), err)
		}
		return devices.Put(tx, userCode, d, d.Expires)
	})
	if err != nil {
		return err
	}
	page := s.issuer + devicePagePath
	writeJSON(c.w, http.StatusOK, &deviceResponse{
		d.code(c.state, userCode), userCode, page, page + "?user_code=" + userCode, int(deviceLifetime.Seconds()), int(pollInterval.Seconds()),
	})
	return nil
}

func (s *Server) devicePage(v *visit) error {
	form, err := v.form()
	if err != nil {
		return err
	}
	if !form.Has("user_code") {
		return render(v, http.StatusOK, "device.html", s.view(v, "Connect a terminal"))
	}
	return s.start(v, form)
}

var errUserCode = refusal.InvalidRequest.Say("That code is not right, has expired or was already used. Check it, or start again in your terminal.")

// validateDevice is validate for a request that a device has left waiting.
func (s *Server) validateDevice(v *visit, form url.Values) error {
	guesser := limit.Address(v.event.Address)
	if !s.codeGuesses.Allow(guesser, 1) {
		return refusal.Unavailable.Say("There have been too many wrong codes from your address. Try again shortly.")
	}
	userCode := userCodeIn(form.Get("user_code"))
	d, err := devices.Get(s.Store.View(v.ctx), userCode)
	if errors.Is(err, store.ErrNotFound) || err == nil && d.Answered {
		return errUserCode
	} else if err != nil {
		return err
	}
	s.codeGuesses.Refund(guesser, 1)
	client, err := s.Clients.Resolve(v.ctx, v.state, d.Client)
	if err != nil {
		return err
	}
	a := &authorization{form: only(form, "login_hint", "idp"), client: &fositeClient{client: client}, userCode: userCode}
	if a.form.Set("user_code", userCode); form.Get("prompt") == "login" {
		a.form.Set("prompt", "login")
	}
	v.authorization, v.event.Client, v.event.Asked = a, d.Client, d.Scopes
	a.request = grant.Request{State: v.state, Client: client.Client, Scopes: d.Scopes}
	a.request.Server, err = v.ownServer([]string{d.Resource}, client.Client)
	return err
}

// answerDevice leaves the person's answer for the device: a grant, or nil for no.
func (s *Server) answerDevice(v *visit, g *grant.Grant) error {
	a := v.authorization
	err := s.Store.Update(v.ctx, func(tx *store.Tx) error {
		d, err := devices.Get(tx, a.userCode)
		if errors.Is(err, store.ErrNotFound) || err == nil && d.Answered {
			return errUserCode
		} else if err != nil {
			return err
		}
		if d.Answered = true; g != nil {
			d.Grant, err = g.ID, s.Grants.Approve(tx, &a.request, g, v.event)
		}
		return errors.Join(err, devices.Put(tx, a.userCode, d, d.Expires))
	})
	switch {
	case err != nil:
		return err
	case g == nil:
		return s.showNotice(v, "Nothing was connected", "You can close this page.")
	}
	return s.showNotice(v, "Connected", "You can close this page and go back to your terminal.")
}

var errDeviceExpired = refusal.ExpiredToken.Say("The device_code has expired or was already used.")

func (x *exchange) pollDevice() (*tokenResponse, error) {
	code := x.form.Get("device_code")
	userCode := userCodeIn(code)
	d, err := devices.Get(x.tx, userCode)
	switch {
	// A wrong MAC looks like absence, or polling would find live user codes.
	case errors.Is(err, store.ErrNotFound), err == nil && !hmac.Equal([]byte(code), []byte(d.code(x.state, userCode))):
		return nil, errDeviceExpired
	case err != nil:
		return nil, err
	case d.Client != x.client.GetID():
		return nil, grant.ErrOver.Because("it was issued to another client, " + d.Client)
	case !d.Answered && !x.polls.Allow(code, 1):
		return nil, refusal.SlowDown.Say("Poll less often.")
	case !d.Answered:
		return nil, refusal.AuthorizationPending.Say("The person has not answered yet.")
	case d.Grant == "":
		return nil, refusal.AccessDenied.Say("The person declined.")
	}
	g, err := x.Grants.Get(x.tx, d.Grant)
	if errors.Is(err, store.ErrNotFound) || err == nil && g.Generation > 0 {
		return nil, errDeviceExpired
	} else if err != nil {
		return nil, err
	}
	x.presented = grant.Presented{Grant: g}
	r, err := x.request(x.client.client.Client)
	if err := errors.Join(err, x.holdsGrant(true)); err != nil {
		return nil, err
	}
	if err := x.underGrant(r); err != nil {
		return nil, err
	}
	response, err := x.issue(r)
	if err != nil {
		return nil, err
	}
	if x.client.client.MayUse(policy.RefreshToken) {
		response.RefreshToken = x.presented.Successor(x.state)
	}
	return response, x.rotate()
}
