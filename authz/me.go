package authz

import (
	"crypto/hmac"
	_ "embed"
	"errors"
	"net/url"
	"time"

	"github.com/emas/emas/idp"
	"github.com/emas/emas/internal/directory"
	"github.com/emas/emas/internal/grant"
	"github.com/emas/emas/internal/refusal"
	"github.com/emas/emas/internal/store"
)

// The employees' page, and its two forms.
const (
	mePath         = "/me"
	disconnectPath = mePath + "/disconnect"
	signOutPath    = mePath + "/sign-out"
	meStylePath    = "/me.css"
)

// signOuts has the time at which a sign-in's cookie was given up. The sign-in
// itself stays, because the person's connections stand on it.
const signOuts store.Table[time.Time] = "sign-out"

var (
	errStalePage    = refusal.InvalidRequest.Say("The page has expired, or belongs to another sign-in. Go back to it and try again.")
	errNoConnection = refusal.InvalidRequest.Say("You have no such connection. It may have ended already.")
)

//go:embed pages/me.css
var meStyle string

func (s *Server) home(v *visit) error {
	v.goTo(s.issuer + mePath)
	return nil
}

// recent reports whether a session may use the page, which trusts a sign-in
// for no longer than a server trusts a token.
func (s *Server) recent(session *directory.Session) bool {
	return time.Since(session.SignIn.Started) < s.Config.Lifetimes.AccessToken.AsDuration()
}

func formToken(v *visit, session *directory.Session) string {
	return v.state.Keys.MAC("me", session.SignIn.ID)
}

// me shows a person their connections and the servers that they may use.
func (s *Server) me(v *visit) error {
	v.forMe = true
	form, err := v.form()
	if err != nil {
		return err
	}
	session, err := s.browserSession(v)
	if err != nil {
		return err
	}
	v.authorization = &authorization{form: only(form, "idp", "login_hint", "prompt")}
	switch again := v.authorization.prompts("login"); {
	case session == nil || again:
		return s.signIn(v, nil, idp.Demand{Fresh: again})
	case !s.recent(session):
		return s.signIn(v, session.Person, idp.Demand{LoginHint: session.Person.Email})
	}
	return s.showMe(v, session, form)
}

// posted returns a form that was sent from the page, and the session that it was shown to.
func (s *Server) posted(v *visit) (url.Values, *directory.Session, error) {
	v.forMe = true
	if err := sameOrigin.Check(v.r); err != nil {
		return nil, nil, errStalePage.Because(err.Error())
	}
	form, err := v.form()
	if err != nil {
		return nil, nil, err
	}
	session, err := s.browserSession(v)
	switch {
	case err != nil:
		return nil, nil, err
	case session == nil:
		return nil, nil, errStalePage.Because("the browser is not signed in")
	case !hmac.Equal([]byte(form.Get("csrf")), []byte(formToken(v, session))):
		return nil, nil, errStalePage.Because("the form was not shown to this sign-in")
	}
	return form, session, nil
}

// ownGrant gives the same refusal for another person's grant as for none.
func (s *Server) ownGrant(tx *store.Tx, person *directory.Person, id string) (*grant.Grant, error) {
	g, err := s.Grants.Get(tx, id)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return nil, errNoConnection
	case err != nil:
		return nil, err
	case g.Person != person.ID:
		return nil, errNoConnection.Because("the grant is another person's")
	}
	return g, nil
}

func (s *Server) disconnect(v *visit) error {
	form, session, err := s.posted(v)
	switch {
	case err != nil:
		return err
	case !s.recent(session):
		return errStalePage.Because("the sign-in is older than lifetimes.access_token")
	case !s.revocations.Allow(session.Person.ID, 1):
		return refusal.Unavailable.Say("You have disconnected too often. Try again shortly.")
	}
	id, event := form.Get("connection"), v.event
	event.Reason = "the person disconnected it"
	err = s.Store.Update(v.ctx, func(tx *store.Tx) error {
		g, err := s.ownGrant(tx, session.Person, id)
		if err != nil {
			return err
		}
		return s.Grants.Disconnect(tx, g, event)
	})
	if err == nil {
		v.goTo(s.issuer + mePath + "?disconnected=" + url.QueryEscape(id))
	}
	return err
}

// signOut ends the browser's session, and any copy of its cookie.
func (s *Server) signOut(v *visit) error {
	_, session, err := s.posted(v)
	if err != nil {
		return err
	}
	event := v.event
	event.Type = "person.signed_out"
	err = s.Store.Update(v.ctx, func(tx *store.Tx) error {
		return errors.Join(signOuts.Put(tx, session.SignIn.ID, new(time.Now()), session.SignIn.Expires), s.Audit.Record(tx, event))
	})
	if err != nil {
		return err
	}
	s.setCookie(v, sessionName, "", -time.Second)
	v.person = nil
	return s.showNotice(v, "You have signed out", "Your connections keep working. On a shared computer, sign out of your company account too.")
}
