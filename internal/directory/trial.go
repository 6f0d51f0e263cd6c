package directory

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/emas/emas/idp"
	"github.com/emas/emas/internal/store"
)

// TrialPath, followed by a trial's id, is where a browser starts it.
const TrialPath = "/sign-in-test/"

// A Trial is an admin's test of an identity provider: one sign-in whose claims
// are shown to the admin and give no access.
type Trial struct {
	Provider string        `json:"provider"`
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
func (d *Directory) StartTrial(ctx context.Context, provider string) (string, error) {
	id := rand.Text()
	return id, d.Store.Update(ctx, func(tx *store.Tx) error {
		return trials.Put(tx, id, &Trial{Provider: provider}, time.Now().Add(trialLifetime))
	})
}

// Trial returns a trial, or [store.ErrNotFound].
func (d *Directory) Trial(ctx context.Context, id string) (*Trial, error) {
	return trials.Get(d.Store.View(ctx), id)
}

// EndTrial stores what came of the sign-in.
func (d *Directory) EndTrial(ctx context.Context, id string, identity *idp.Identity, failure error) error {
	return d.Store.Update(ctx, func(tx *store.Tx) error {
		t, err := trials.Get(tx, id)
		if err != nil {
			return err
		}
		if failure != nil {
			t.Failure = failure.Error()
		} else {
			t.Identity, t.Refreshable = identity, identity.RefreshToken != ""
		}
		return trials.Put(tx, id, t, time.Now().Add(trialLifetime))
	})
}
