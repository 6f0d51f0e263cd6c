package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/emas/emas/internal/directory"
	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/store"
	"github.com/emas/emas/metadata"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

// StartSignInTest implements the RPC.
func (a *API) StartSignInTest(ctx context.Context, r *adminv1.StartSignInTestRequest) (*adminv1.StartSignInTestResponse, error) {
	var names []string
	for _, p := range a.Directory.Providers {
		names = append(names, p.Name())
	}
	name := r.Idp
	switch {
	case len(names) == 0:
		return nil, fail(connect.CodeFailedPrecondition, "there is no identity provider; add one to identity_providers in emas.yaml and restart")
	case name == "" && len(names) == 1:
		name = names[0]
	case !slices.Contains(names, name):
		return nil, fail(connect.CodeInvalidArgument, "name one of the identity providers: "+strings.Join(names, ", "))
	}
	id, err := a.Directory.StartTrial(ctx, callFrom(ctx).by, name)
	issuer := a.Config.Issuer
	return &adminv1.StartSignInTestResponse{Id: id, Url: issuer + directory.TrialPath + id, CallbackUrl: metadata.CallbackURL(issuer, name)}, err
}

// GetSignInTest implements the RPC.
func (a *API) GetSignInTest(ctx context.Context, r *adminv1.GetSignInTestRequest) (*adminv1.GetSignInTestResponse, error) {
	trial, err := a.Directory.Trial(ctx, r.Id)
	if errors.Is(err, store.ErrNotFound) {
		return nil, fail(connect.CodeNotFound, "the test has expired; if the provider showed an error, check that it has the redirect URI registered")
	} else if err != nil {
		return nil, err
	}
	response := &adminv1.GetSignInTestResponse{Done: trial.Done(), Failure: trial.Failure}
	id := trial.Identity
	if id == nil {
		return response, nil
	}
	response.Subject, response.Email, response.Groups, response.AppRoles = id.Subject, id.Email, id.Groups, id.AppRoles
	response.Claims = &structpb.Struct{}
	if err := response.Claims.UnmarshalJSON(id.Claims); err != nil {
		return nil, fmt.Errorf("read the claims: %w", err)
	}
	p := callFrom(ctx).state.Policy
	who := policy.Principal{IdP: trial.Provider, Subject: id.Subject, Groups: id.Groups, AppRoles: id.AppRoles}
	response.Roles = p.RolesOf(who)
	if provider := a.Directory.Provider(trial.Provider); provider != nil && provider.Diagnose(id) != "" {
		response.Hints = append(response.Hints, provider.Diagnose(id))
	} else if len(response.Roles) == 0 {
		response.Hints = append(response.Hints, p.WhyNoRole(who))
	}
	if !trial.Refreshable {
		response.Hints = append(response.Hints, "The provider gave no refresh token, so emas cannot notice that someone was disabled, and people sign in again when their claims go stale. Allow offline_access and the refresh token grant for the application.")
	}
	return response, nil
}
