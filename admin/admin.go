// Package admin serves the Connect API that the CLI uses. Each RPC names the
// permission that it needs in its proto file; one that names none is refused.
package admin

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/emas/emas/internal/activity"
	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/internal/clients"
	"github.com/emas/emas/internal/directory"
	"github.com/emas/emas/internal/dpop"
	"github.com/emas/emas/internal/exitdate"
	"github.com/emas/emas/internal/grant"
	"github.com/emas/emas/internal/keys"
	"github.com/emas/emas/internal/limit"
	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/problem"
	"github.com/emas/emas/internal/registry"
	"github.com/emas/emas/internal/token"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
	"github.com/emas/emas/proto/emas/admin/v1/adminv1connect"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

// An API implements every admin service.
type API struct {
	Config    *configv1.Config
	Registry  *registry.Registry
	Directory *directory.Directory
	Clients   *clients.Service
	Grants    *grant.Service
	Audit     *audit.Log
	Activity  *activity.Tally
	Logger    *slog.Logger
	// URL is where admins reach the API, if that is known.
	URL string
	// BreakGlassFile holds the token that may do everything. It is empty if that is switched off.
	BreakGlassFile string
	// Probes reaches the servers in policy.
	Probes      *http.Client
	Calendar    exitdate.Calendar
	KeySchedule keys.Schedule

	verifier       *token.Verifier
	proofs         dpop.Checker
	breakGlassPace *limit.Keyed
}

// Register adds the services to a mux.
func (a *API) Register(mux *http.ServeMux) {
	a.verifier, a.breakGlassPace = token.NewVerifier(a.Config.Issuer), limit.New(1/(15*time.Minute).Seconds(), 1)
	options := connect.WithHandlerOptions(
		connect.WithReadMaxBytes(policy.MaxSize),
		connect.WithCompressMinBytes(1<<20), // above the parts of a backup, which is compressed already
		connect.WithInterceptors(connect.UnaryInterceptorFunc(a.explainErrors)),
	)
	mount := func(path string, handler http.Handler) { mux.Handle(path, a.authorize(handler)) }
	mount(adminv1connect.NewAdminServiceHandler(a, options))
	mount(adminv1connect.NewGrantServiceHandler(a, options))
	mount(adminv1connect.NewPolicyServiceHandler(a, options))
	mount(adminv1connect.NewOverviewServiceHandler(a, options))
	mount(adminv1connect.NewPeopleServiceHandler(a, options))
	mount(adminv1connect.NewClientServiceHandler(a, options))
	mount(adminv1connect.NewServerServiceHandler(a, options))
	mount(adminv1connect.NewAuditServiceHandler(a, options))
	mount(adminv1connect.NewProviderServiceHandler(a, options))
	mount(adminv1connect.NewOffboardingServiceHandler(a, options))
	mount(adminv1connect.NewCustodyServiceHandler(a, options))
	mount(adminv1connect.NewContractServiceHandler(a, options))
	mount(adminv1connect.NewEvidenceServiceHandler(a, options))
}

// explainErrors gives a code to the errors that an RPC passes on as they are.
func (a *API) explainErrors(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, request connect.AnyRequest) (connect.AnyResponse, error) {
		response, err := next(ctx, request)
		if problems, ok := errors.AsType[problem.List](err); ok {
			return nil, problemsError(problems)
		}
		switch {
		case err == nil, connect.CodeOf(err) != connect.CodeUnknown:
			return response, err
		case errors.Is(err, policy.ErrForbidden):
			return nil, a.refuse(ctx, callFrom(ctx).by, request.Spec().Procedure, connect.CodePermissionDenied, err.Error())
		case errors.Is(err, registry.ErrStale), errors.Is(err, registry.ErrStaleContract), errors.Is(err, clients.ErrNotPending):
			return nil, connect.NewError(connect.CodeAborted, err)
		}
		a.Logger.Error("an admin call failed", "rpc", request.Spec().Procedure, "error", err)
		return nil, connect.NewError(connect.CodeUnavailable, fmt.Errorf("%w; it is safe to try again", err))
	}
}

func problemsError(problems problem.List) error {
	list := &adminv1.Problems{Problems: problemProtos(problems)}
	err := connect.NewError(connect.CodeInvalidArgument, problems)
	if detail, detailErr := connect.NewErrorDetail(list); detailErr == nil {
		err.AddDetail(detail)
	}
	return err
}

func problemProtos(problems problem.List) []*adminv1.Problem {
	var list []*adminv1.Problem
	for _, p := range problems[:min(len(problems), 1000)] {
		list = append(list, &adminv1.Problem{Path: p.Path, Message: p.Message})
	}
	return list
}

func fail(code connect.Code, message string) error {
	return connect.NewError(code, errors.New(message))
}

func timestamp(t time.Time) *timestamppb.Timestamp {
	if t.IsZero() {
		return nil
	}
	return timestamppb.New(t)
}

func pageSize(requested uint32) int {
	if requested == 0 {
		return 100
	}
	return int(min(requested, 1000))
}
