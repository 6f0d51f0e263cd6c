package directory

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/emas/emas/idp"
	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/internal/refusal"
	"github.com/emas/emas/internal/registry"
	"github.com/emas/emas/internal/revocation"
	"github.com/emas/emas/internal/store"
)

// An Authentication is when and how a person proved who they are. Each part is
// zero if the provider did not say.
type Authentication struct {
	Time time.Time `json:"time,omitzero"`
	ACR  string    `json:"acr,omitzero"`
	AMR  []string  `json:"amr,omitempty"`
}

func (a Authentication) String() string {
	when := "no auth_time"
	if !a.Time.IsZero() {
		when = "auth_time " + a.Time.UTC().Format(time.RFC3339)
	}
	return fmt.Sprintf("the identity provider gave %s, acr %q and amr %q", when, a.ACR, a.AMR)
}

// A SignIn is one successful trip to the identity provider. A browser's cookie
// names it, and so does every grant made in that browser.
type SignIn struct {
	ID             string         `json:"id"`
	Person         string         `json:"person"`
	Epoch          uint64         `json:"epoch"`
	Revision       uint64         `json:"revision"`
	Authentication Authentication `json:"authentication"`
	Started        time.Time      `json:"started"`
	Expires        time.Time      `json:"expires"`
	Salt           string         `json:"salt"` // of the cookie

	// Upstream is the provider's refresh token, sealed, if it gave one.
	Upstream  []byte    `json:"upstream,omitempty"`
	NextCheck time.Time `json:"next_check"`
	// Checking is set while one replica is asking the provider, until NextCheck.
	Checking bool `json:"checking,omitzero"`
}

const signIns store.Table[SignIn] = "sign-in"

func (s *SignIn) upstreamPurpose() string { return "upstream token " + s.ID }

func (s *SignIn) cookie(state *registry.State) string {
	return s.ID + "." + state.Keys.MAC("cookie", s.ID+s.Salt)
}

// A Session is a person with one of their sign-ins that still stands.
type Session struct {
	Person *Person
	SignIn *SignIn
}

// ErrSignedOut is the refusal for a sign-in that no longer stands.
var ErrSignedOut = refusal.InvalidGrant.Say("The sign-in has ended. Sign in again.")

// SignIn records a sign-in and returns the value of the browser's cookie. A blocked
// person gets a refusal. Either way, it adds who they are to the event.
func (d *Directory) SignIn(ctx context.Context, state *registry.State, event *audit.Event, provider string, id *idp.Identity) (session *Session, cookie string, err error) {
	now := time.Now()
	if err := d.ReadGroups(ctx, &Person{IdP: provider, Subject: id.Subject}); err != nil {
		return nil, "", err
	}
	s := &SignIn{
		ID: rand.Text(), Salt: rand.Text(), Revision: state.Revision,
		Authentication: Authentication{id.AuthTime, id.ACR, id.AMR},
		Started:        now,
		Expires:        now.Add(d.Config.Lifetimes.GrantMax.AsDuration()),
		NextCheck:      now.Add(d.Config.Lifetimes.IdpRecheck.AsDuration()),
	}
	if id.RefreshToken != "" {
		s.Upstream = state.Keys.Seal(s.upstreamPurpose(), []byte(id.RefreshToken))
	}
	var refused error
	err = d.Store.Update(ctx, func(tx *store.Tx) error {
		p, err := d.Admit(tx, provider, id, now)
		if err != nil {
			return err
		}
		event.Actor, event.Person, event.Email = p.ID, p.ID, p.Email
		if refused = p.refuseIfBlocked(); len(p.Blocks) > 0 {
			return nil // the match with a remembered leaver must still be committed
		}
		s.Person, s.Epoch, session = p.ID, p.Epoch, &Session{p, s}
		event.Type = audit.SignedIn
		tx.Replicate()
		return errors.Join(signIns.Put(tx, s.ID, s, s.Expires), d.Audit.Record(tx, *event))
	})
	if err := cmp.Or(err, refused); err != nil {
		return nil, "", err
	}
	return session, s.cookie(state), nil
}

// Session returns the session of a sign-in, or a refusal if it no longer stands.
func (d *Directory) Session(tx *store.Tx, state *registry.State, personID, signInID string) (*Session, error) {
	if err := tx.Load(people.Key(personID), signIns.Key(signInID)); err != nil {
		return nil, err
	}
	p, personErr := people.Get(tx, personID)
	s, signInErr := signIns.Get(tx, signInID)
	switch err := errors.Join(personErr, signInErr); {
	case errors.Is(err, store.ErrNotFound):
		return nil, ErrSignedOut.Because("it expired, or the identity provider ended it")
	case err != nil:
		return nil, err
	case len(p.Blocks) > 0:
		return nil, ErrSignedOut.Because("the person is blocked by " + strings.Join(p.BlockedBy(), " and "))
	case s.Epoch < p.Floor:
		return nil, ErrSignedOut.Because("the person was revoked at " + p.Revoked.UTC().Format(time.RFC3339))
	case state.Ended(revocation.All(), s.Revision):
		return nil, ErrSignedOut.Because("everyone was revoked")
	case d.Provider(p.IdP) == nil:
		return nil, refusal.Unavailable.Say("Your identity provider is not set up at emas.").Because(p.IdP + " is not in identity_providers")
	}
	return &Session{p, s}, nil
}

// Vouched refuses a session whose person the provider has not confirmed recently.
func (d *Directory) Vouched(s *Session) error {
	switch {
	case !d.stale(s.Person.Confirmed):
		return nil
	case s.SignIn.Upstream == nil:
		return ErrSignedOut.Because("the claims are stale, and the identity provider gave no refresh token to confirm them with")
	}
	return refusal.Unavailable.Say("The identity provider cannot confirm your account just now. Try again shortly.").
		Because("last confirmed at " + s.Person.Confirmed.UTC().Format(time.RFC3339))
}

// Browser returns the session that a cookie stands for, checking it with the
// provider if that is due. It returns nil if the person has to sign in.
func (d *Directory) Browser(ctx context.Context, state *registry.State, cookie string) (*Session, error) {
	id, _, _ := strings.Cut(cookie, ".")
	tx := d.Store.View(ctx)
	s, err := signIns.Get(tx, id)
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if !hmac.Equal([]byte(cookie), []byte(s.cookie(state))) || time.Since(s.Started) > d.Config.Lifetimes.BrowserSession.AsDuration() {
		return nil, nil
	}
	session, err := d.Session(tx, state, s.Person, id)
	if err == nil && d.Due(session) {
		if err = d.Recheck(ctx, state, session); err == nil {
			session, err = d.Session(d.Store.View(ctx), state, s.Person, id)
		}
	}
	if err == nil {
		err = d.Vouched(session)
	}
	if _, refused := errors.AsType[*refusal.Error](err); refused {
		return nil, nil
	}
	return session, err
}
