package authz

import (
	"errors"

	"github.com/emas/emas/idp"
	"github.com/emas/emas/internal/refusal"
	"github.com/emas/emas/internal/store"
)

var errStaleTrial = refusal.InvalidRequest.Say("This test has expired or is over. Run emas idp test again.")

// startTrial begins the sign-in of `emas idp test`.
func (s *Server) startTrial(v *visit) error {
	id := v.r.PathValue("id")
	trial, err := s.Directory.Trial(v.ctx, id)
	if errors.Is(err, store.ErrNotFound) || err == nil && (trial.Done() || s.Directory.Provider(trial.Provider) == nil) {
		return errStaleTrial
	} else if err != nil {
		return err
	}
	if err := s.startTrip(v, s.Directory.Provider(trial.Provider), idp.Demand{}, &trip{Trial: id}); err != nil {
		return s.endTrial(v, id, nil, err)
	}
	return nil
}

// endTrial hands the outcome to the admin's terminal. Nobody is signed in by it.
func (s *Server) endTrial(v *visit, id string, identity *idp.Identity, failure error) error {
	if err := s.Directory.EndTrial(v.ctx, v.event, id, identity, failure); errors.Is(err, store.ErrNotFound) {
		return errStaleTrial
	} else if err != nil {
		return err
	}
	return s.showNotice(v, "The test is over", "The result is in the terminal where emas idp test is running. You can close this page.")
}
