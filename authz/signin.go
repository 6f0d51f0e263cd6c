package authz

import (
	"cmp"
	"crypto/hmac"
	"crypto/rand"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/emas/emas/idp"
	"github.com/emas/emas/internal/directory"
	"github.com/emas/emas/internal/grant"
	"github.com/emas/emas/internal/refusal"
	"github.com/emas/emas/internal/store"
)

// A trip is a browser's visit to an identity provider. Its id is the upstream
// state: a random handle that says nothing about where the browser goes next.
type trip struct {
	Provider string `json:"provider"`
	Query    string `json:"query"`   // of the authorization request
	Attempt  []byte `json:"attempt"` // sealed nonce and verifier
	// Demanded is set if the provider was asked for all that the request needs.
	Demanded bool `json:"demanded,omitzero"`
	// Trial is set, in place of Query, for an admin's test of the provider.
	Trial string `json:"trial,omitzero"`
	// ForMe is set if the trip leads to the employees' page.
	ForMe bool `json:"for_me,omitzero"`
}

const (
	trips        store.Table[trip] = "trip"
	tripLifetime                   = 10 * time.Minute
	sessionName                    = "session"
)

// size is about what the trip takes in the store.
func (t *trip) size() int { return len(t.Query) + 400 }

// Each trip has its own cookie, since a client may open several at once.
func tripName(id string) string { return id[:min(len(id), 8)] }

func (s *Server) setCookie(v *visit, name, value string, lifetime time.Duration) {
	http.SetCookie(v.w, &http.Cookie{
		Name: s.cookiePrefix + name, Value: value, Path: "/", MaxAge: int(lifetime.Seconds()),
		Secure: strings.HasPrefix(s.issuer, "https:"), HttpOnly: true, SameSite: http.SameSiteLaxMode,
	})
}

func (s *Server) cookie(v *visit, name string) string {
	if cookie, err := v.r.Cookie(s.cookiePrefix + name); err == nil {
		return cookie.Value
	}
	return ""
}

// browserSession returns the browser's session, or nil if it has none.
func (s *Server) browserSession(v *visit) (*directory.Session, error) {
	cookie := s.cookie(v, sessionName)
	if cookie == "" {
		return nil, nil
	}
	session, err := s.Directory.Browser(v.ctx, v.state, cookie)
	if session == nil || err != nil {
		return nil, err
	}
	if _, err := signOuts.Get(s.Store.View(v.ctx), session.SignIn.ID); !errors.Is(err, store.ErrNotFound) {
		return nil, err
	}
	v.signedIn(session.Person)
	return session, nil
}

// signIn sends the browser to an identity provider: the person's own, if they
// are known.
func (s *Server) signIn(v *visit, known *directory.Person, demand idp.Demand) error {
	a := v.authorization
	if a.prompts("none") {
		return v.toClient(refusal.InteractionRequired.Say("The person has to sign in."))
	}
	provider := s.chooseProvider(a.form)
	if known != nil {
		provider = s.Directory.Provider(known.IdP)
	} else {
		demand.LoginHint = a.form.Get("login_hint")
	}
	switch {
	case len(s.Directory.Providers) == 0:
		return refusal.Unavailable.Say("emas has no identity provider to sign you in with.").Because("add one to identity_providers in emas.yaml")
	case provider == nil:
		return s.showProviders(v)
	}
	return s.startTrip(v, provider, demand, &trip{Query: a.form.Encode(), Demanded: known != nil && demand.Fresh, ForMe: v.forMe})
}

func (s *Server) startTrip(v *visit, provider *idp.Provider, demand idp.Demand, t *trip) error {
	id, attempt := rand.Text(), idp.NewAttempt()
	t.Provider, t.Attempt = provider.Name(), v.state.Keys.Seal("trip "+id, []byte(attempt.Nonce+" "+attempt.Verifier))
	if err := s.chargeSignIn(v.call, t.size()); err != nil {
		return err
	}
	destination, err := provider.AuthURL(v.ctx, id, attempt, demand)
	if err != nil {
		return providerRefusal(provider, err)
	}
	err = s.Store.Update(v.ctx, func(tx *store.Tx) error {
		tx.Replicate()
		return trips.Put(tx, id, t, time.Now().Add(tripLifetime))
	})
	if err != nil {
		return err
	}
	s.setCookie(v, tripName(id), v.state.Keys.MAC("trip", id), tripLifetime)
	v.goTo(destination)
	return nil
}

// chargeSignIn caps the bytes that strangers can leave in the store.
func (s *Server) chargeSignIn(c *call, size int) error {
	if !s.signInBytes.Allow(c.event.Address, size) {
		return refusal.Unavailable.Say("Too many sign-ins have been started and not finished. Try again shortly.")
	}
	return nil
}

// chooseProvider returns nil if the person has to choose.
func (s *Server) chooseProvider(form url.Values) *idp.Provider {
	providers := s.Directory.Providers
	if len(providers) == 1 {
		return providers[0]
	}
	hint := strings.ToLower(strings.TrimSpace(form.Get("login_hint")))
	domain := hint[strings.LastIndexByte(hint, '@')+1:]
	var byDomain *idp.Provider
	if i := slices.IndexFunc(providers, func(p *idp.Provider) bool { return slices.Contains(p.Domains(), domain) }); i >= 0 {
		byDomain = providers[i]
	}
	return cmp.Or(s.Directory.Provider(form.Get("idp")), byDomain)
}

func providerRefusal(provider *idp.Provider, err error) error {
	if errors.Is(err, idp.ErrUnavailable) {
		return refusal.Unavailable.Say(provider.Title() + " cannot sign you in just now. Try again shortly.").Because(err.Error())
	}
	return refusal.AccessDenied.Say("Signing in at " + provider.Title() + " did not succeed.").Because(err.Error())
}

var errStaleSignIn = refusal.InvalidRequest.Say("This sign-in has expired, was already used, or was started in another browser. Start again from your MCP client, with cookies allowed.")

// callback is where a browser comes back from its trip.
func (s *Server) callback(v *visit) error {
	answer, err := v.form()
	if err != nil {
		return err
	}
	id := answer.Get("state")
	t, attempt, err := s.endTrip(v, id)
	if err != nil {
		return err
	}
	provider := s.Directory.Provider(v.r.PathValue("name"))
	if provider == nil || provider.Name() != t.Provider {
		return errStaleSignIn.Because("the answer came to the callback of another provider than " + t.Provider)
	}
	if t.Trial != "" {
		identity, err := provider.Finish(v.ctx, answer, attempt)
		return s.endTrial(v, t.Trial, identity, err)
	}
	if v.forMe = t.ForMe; !v.forMe {
		if err := s.validateQuery(v, t.Query); err != nil {
			return err
		}
	}
	identity, err := provider.Finish(v.ctx, answer, attempt)
	if err != nil {
		return providerRefusal(provider, err)
	}
	s.signInBytes.Refund(v.event.Address, t.size())
	session, cookie, err := s.Directory.SignIn(v.ctx, v.state, &v.event, provider.Name(), identity)
	if err != nil {
		return err
	}
	s.setCookie(v, sessionName, cookie, s.Config.Lifetimes.BrowserSession.AsDuration())
	// A redirect, so that the provider's code leaves the address bar and reloading is harmless.
	if v.forMe {
		return s.home(v)
	}
	v.goTo(s.issuer + consentPath + "?ticket=" + newTicket(v, session, t.Demanded, &grant.Decision{}))
	return nil
}

// endTrip uses up a trip, if this is the browser that set out on it.
func (s *Server) endTrip(v *visit, id string) (t *trip, attempt idp.Attempt, err error) {
	if !hmac.Equal([]byte(s.cookie(v, tripName(id))), []byte(v.state.Keys.MAC("trip", id))) {
		return nil, attempt, errStaleSignIn.Because("the browser has no cookie for this state")
	}
	s.setCookie(v, tripName(id), "", -time.Second)
	err = s.Store.Update(v.ctx, func(tx *store.Tx) error {
		t, err = trips.Get(tx, id)
		trips.Delete(tx, id)
		return err
	})
	if errors.Is(err, store.ErrNotFound) {
		return nil, attempt, errStaleSignIn.Because("the state has expired or was used before")
	} else if err != nil {
		return nil, attempt, err
	}
	secrets, err := v.state.Keys.Open("trip "+id, t.Attempt)
	attempt.Nonce, attempt.Verifier, _ = strings.Cut(string(secrets), " ")
	return t, attempt, err
}
