package e2e

import (
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/emas/emas/internal/emastest"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

func TestRefreshConfirmsThePersonAtOIDCProvider(t *testing.T) {
	t.Parallel()
	const recheck = time.Second
	e := emastest.StartWithOIDCProvider(t, emastest.Options{Configure: func(cfg *configv1.Config) {
		cfg.Lifetimes = &configv1.Lifetimes{IdpRecheck: durationpb.New(recheck)}
	}})
	confirmed := func() time.Time {
		found, err := e.Admin.GetPerson(t.Context(), &adminv1.GetPersonRequest{User: emastest.Dana.Email})
		e.Must(err)
		return found.Person.Confirmed.AsTime()
	}
	tokens := e.Flow(emastest.Dana).Tokens()
	atSignIn := confirmed()
	time.Sleep(2 * recheck)
	e.Works(e.OK(e.Refresh(tokens.RefreshToken)).AccessToken)
	if !confirmed().After(atSignIn) {
		t.Error("the provider was not asked again")
	}
}
