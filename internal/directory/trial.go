package directory

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/emas/emas/idp"
	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/internal/store"
)

// TrialPath, followed by a trial's id, is where a browser starts it.
const TrialPath = "/sign-in-test/"

// A Trial is an admin's test of an identity provider: one sign-in whose claims
// are shown to the admin and give no access.
type Trial struct {
	Provider string        `json:"provider"`
	Admin    string        `json:"admin"` // who started it
	Identity *idp.Identity `json:"identity,omitzero"`
	// Refreshable reports that the provider gave a refresh token, which is not kept.
	Refreshable bool   `json:"refreshable,omitzero"`
	Failure     string `json:"failure,omitzero"`
}

const (
	trials        store.Table[Trial] = "trial"
	trialLifetime                    = 10 * time.Minute
)

// Done reports whether the sign-in has come back.
func (t *Trial) Done() bool { return t.Identity != nil || t.Failure != "" }

// StartTrial returns the id of a new trial.
func (d *Directory) StartTrial(ctx context.Context, by audit.Event, provider string) (string, error) {
	id := rand.Text()
	by.Type, by.Reason = "sign_in_test.started", "at "+provider
	return id, d.Store.Update(ctx, func(tx *store.Tx) error {
		return errors.Join(trials.Put(tx, id, &Trial{Provider: provider, Admin: by.Actor}, time.Now().Add(trialLifetime)), d.Audit.Record(tx, by))
	})
}

// Trial returns a trial, or [store.ErrNotFound].
func (d *Directory) Trial(ctx context.Context, id string) (*Trial, error) {
	return trials.Get(d.Store.View(ctx), id)
}

// EndTrial stores what came of the sign-in. A trial that is over is [store.ErrNotFound].
func (d *Directory) EndTrial(ctx context.Context, by audit.Event, id string, identity *idp.Identity, failure error) error {
	return d.Store.Update(ctx, func(tx *store.Tx) error {
		t, err := trials.Get(tx, id)
		if err != nil {
			return err
		}
		if t.Done() {
			return store.ErrNotFound
		}
		e := by
		e.Type, e.Reason = "sign_in_test.ended", "at "+t.Provider+", started by "+t.Admin
		if failure != nil {
			t.Failure, e.Reason = failure.Error(), "failed "+e.Reason
		} else {
			t.Identity, t.Refreshable = identity, identity.RefreshToken != ""
			e.Person, e.Email = PersonID(t.Provider, identity.Subject), clean(identity.Email)
			e.Actor = e.Person
		}
		return errors.Join(trials.Put(tx, id, t, time.Now().Add(trialLifetime)), d.Audit.Record(tx, e))
	})
}
