package directory

import (
	"context"
	"errors"
	"time"

	"github.com/emas/emas/idp"
	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/internal/journal"
	"github.com/emas/emas/internal/registry"
	"github.com/emas/emas/internal/revocation"
	"github.com/emas/emas/internal/store"
)

const (
	// Clients wait about ten seconds for a token.
	recheckTimeout = 8 * time.Second
	// A replica that dies while asking blocks the others for this long.
	recheckLease = 20 * time.Second
	// How soon to ask again after getting no full answer.
	recheckRetry = time.Minute
)

// Due reports whether to call [Directory.Recheck] before relying on a session.
func (d *Directory) Due(s *Session) bool {
	return s.SignIn.Upstream != nil && (s.SignIn.Checking || !time.Now().Before(s.SignIn.NextCheck))
}

// Recheck asks the provider whether a sign-in still stands, and stores the
// answer; read the session again afterwards. Only one caller across all
// replicas asks, because providers take a second use of a token for theft. The
// others wait for it. A provider's outage is no error, and changes nothing.
func (d *Directory) Recheck(ctx context.Context, state *registry.State, session *Session) error {
	for deadline := time.Now().Add(recheckTimeout); time.Now().Before(deadline); time.Sleep(25 * time.Millisecond) {
		var leased *SignIn
		var busy bool
		err := d.Store.Update(ctx, func(tx *store.Tx) error {
			leased, busy = nil, false
			s, err := signIns.Get(tx, session.SignIn.ID)
			if err != nil {
				return err
			}
			if time.Now().Before(s.NextCheck) {
				busy = s.Checking
				return nil
			}
			s.Checking, s.NextCheck, leased = true, time.Now().Add(recheckLease), s
			return signIns.Put(tx, s.ID, s, s.Expires)
		})
		switch {
		case errors.Is(err, store.ErrNotFound):
			return nil
		case err != nil:
			return err
		case leased != nil:
			// The answer may hold a new upstream token, so it must outlive the request.
			return d.ask(context.WithoutCancel(ctx), state, session.Person, leased)
		case !busy || ctx.Err() != nil:
			return ctx.Err()
		}
	}
	return nil
}

func (d *Directory) ask(ctx context.Context, state *registry.State, p *Person, s *SignIn) error {
	upstream, err := state.Keys.Open(s.upstreamPurpose(), s.Upstream)
	if err != nil {
		return err
	}
	// First, so that the provider's new token is stored as soon as it is given.
	if err := d.ReadGroups(ctx, p); err != nil {
		return err
	}
	asked := time.Now()
	callCtx, cancel := context.WithTimeout(ctx, recheckTimeout)
	defer cancel()
	id, verdict := d.Provider(p.IdP).Recheck(callCtx, p.Subject, string(upstream))

	wait := d.Config.Lifetimes.IdpRecheck.AsDuration()
	if verdict != nil || !id.GroupsKnown {
		wait = min(wait, recheckRetry)
	}
	s.Checking, s.NextCheck = false, time.Now().Add(wait)
	if errors.Is(verdict, idp.ErrUnavailable) {
		d.Logger.Warn("cannot check a person with their identity provider", "idp", p.IdP, "person", p.ID, "error", verdict)
	}
	return d.Store.Update(ctx, func(tx *store.Tx) error {
		if _, err := signIns.Get(tx, s.ID); errors.Is(err, store.ErrNotFound) {
			return nil // it ended while we were asking
		} else if err != nil {
			return err
		}
		if verdict != nil && !errors.Is(verdict, idp.ErrUnavailable) {
			return d.endSignIn(tx, s, verdict)
		}
		if verdict == nil {
			if id.RefreshToken != "" {
				s.Upstream = state.Keys.Seal(s.upstreamPurpose(), []byte(id.RefreshToken))
			}
			admitted, err := d.Admit(tx, p.IdP, id, asked)
			if err != nil {
				return err
			}
			if admitted.Listing.Problem != "" {
				s.NextCheck = time.Now().Add(min(wait, recheckRetry))
			}
		}
		return signIns.Put(tx, s.ID, s, s.Expires)
	})
}

// endSignIn acts on a provider's word that a sign-in, or the whole account, is over.
func (d *Directory) endSignIn(tx *store.Tx, s *SignIn, verdict error) error {
	p, err := people.Get(tx, s.Person)
	if err != nil {
		return err
	}
	signIns.Delete(tx, s.ID)
	event := audit.Event{Type: "sign_in.ended", Actor: "idp:" + p.IdP, Reason: verdict.Error()}
	if errors.Is(verdict, idp.ErrAccountGone) {
		return d.revoke(tx, event, p)
	}
	return errors.Join(journal.Cut(tx, revocation.SignIn(s.ID).Below(revocation.Ever)), d.Audit.Record(tx, p.About(event)))
}
