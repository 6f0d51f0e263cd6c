package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/refusal"
	"github.com/emas/emas/internal/registry"
	"github.com/emas/emas/internal/store"
	"github.com/emas/emas/internal/token"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
	"github.com/emas/emas/proto/emas/admin/v1/adminv1connect"
)

const longestBackup = time.Hour

// A call is an authorized request.
type call struct {
	// state is the registry as it was when the call began.
	state *registry.State
	// by starts the audit event of whatever the call changes.
	by audit.Event
	// admin is the caller, and email theirs if they are a person.
	admin policy.Admin
	email string
}

func (c call) has(scope string) bool {
	return slices.Contains(c.state.Policy.AdminScopes(c.admin), scope)
}

type callKey struct{}

func callFrom(ctx context.Context) call { return ctx.Value(callKey{}).(call) }

// needs returns the permission that the RPC at a path names, if it names one.
func needs(path string) adminv1.Permission {
	name := protoreflect.FullName(strings.ReplaceAll(strings.TrimPrefix(path, "/"), "/", "."))
	descriptor, _ := protoregistry.GlobalFiles.FindDescriptorByName(name)
	method, ok := descriptor.(protoreflect.MethodDescriptor)
	if !ok {
		return adminv1.Permission_PERMISSION_UNSPECIFIED
	}
	return proto.GetExtension(method.Options(), adminv1.E_Needs).(adminv1.Permission)
}

// authorize runs before the body is read, so a stranger's costs nothing.
func (a *API) authorize(next http.Handler) http.Handler {
	errorWriter := connect.NewErrorWriter()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c, err := a.admit(r)
		if err != nil {
			_ = errorWriter.Write(w, r, err) // it can only be the caller that has gone
			return
		}
		if r.URL.Path == adminv1connect.CustodyServiceBackupProcedure {
			_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(longestBackup)) // only a writer with no deadline refuses
		}
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), callKey{}, c)))
	})
}

// scopesFor has the scopes of which any one gives a permission. It has no entry
// for an RPC that names no permission, which nobody may call.
var scopesFor = map[adminv1.Permission][]string{
	adminv1.Permission_PERMISSION_VIEW:         {policy.Viewer},
	adminv1.Permission_PERMISSION_AUDIT:        {policy.Auditor},
	adminv1.Permission_PERMISSION_READ_RECEIPT: {policy.Auditor, policy.Offboarder},
	adminv1.Permission_PERMISSION_OFFBOARD:     {policy.Offboarder},
	adminv1.Permission_PERMISSION_EDIT_POLICY:  {policy.PolicyEditor},
	adminv1.Permission_PERMISSION_OWN:          {policy.Owner},
}

func (a *API) admit(r *http.Request) (c call, err error) {
	ctx, path := r.Context(), r.URL.Path
	c.by.Address, _, _ = net.SplitHostPort(r.RemoteAddr)
	if c.state, err = a.Registry.Current(ctx); err == nil {
		err = a.identify(r, &c)
	}
	if refused, ok := errors.AsType[*refusal.Error](err); ok {
		return c, a.refuse(ctx, c.by, path, connect.CodeUnauthenticated, refused.Public)
	} else if err != nil {
		a.Logger.Error("cannot authorize an admin call", "error", err)
		return c, fail(connect.CodeUnavailable, "emas cannot reach its store; the server's log says why, and it is safe to try again")
	}
	switch needed, held := scopesFor[needs(path)], c.state.Policy.AdminScopes(c.admin); {
	case needed == nil:
		return c, a.refuse(ctx, c.by, path, connect.CodePermissionDenied, "no permission allows this call")
	case len(policy.Intersect(needed, held)) == 0:
		return c, a.refuse(ctx, c.by, path, connect.CodePermissionDenied, fmt.Sprintf(
			"this needs the admin scope %s, and you have %s; an owner can give it in the policy, and then run `emas login` again",
			strings.Join(needed, " or "), cmp.Or(strings.Join(held, ", "), "none")))
	}
	return c, nil
}

// refuse audits a refusal, and returns it with its reference.
func (a *API) refuse(ctx context.Context, by audit.Event, path string, code connect.Code, message string) error {
	ref := a.Audit.Refuse(ctx, by, refusal.AccessDenied.Say(message).Because("admin call "+path))
	return fail(code, message+"; reference "+ref)
}

func badToken(why string) error {
	return refusal.InvalidToken.Say(why + "; run `emas login`, or use the break-glass token on the server's own machine")
}

// identify fills in who is calling. A person's groups are read afresh, so
// nothing in a token outlasts what the directory now says.
func (a *API) identify(r *http.Request, c *call) error {
	if a.breaksGlass(r) {
		c.by.Actor, c.admin.BreakGlass = "break-glass", true
		return a.auditBreakGlass(r, c.by)
	}
	claims, err := a.presented(r, c.state)
	if err != nil {
		return badToken(err.Error())
	}
	c.by.Actor, c.email = claims.Subject, claims.Email
	client := c.state.Policy.Client(claims.ClientID)
	if client == nil || a.Registry.Journal.Revoked.Revoked(claims) {
		return badToken("the token has been revoked")
	}
	c.admin = policy.Admin{ClientID: client.ID, Scopes: claims.Scopes()}
	if !claims.IsPerson() {
		c.admin.Machine = client.Name
		return nil
	}
	tx := a.Directory.Store.View(r.Context())
	person, err := a.Directory.Person(tx, claims.Subject)
	if errors.Is(err, store.ErrNotFound) {
		return badToken("the token's person is not known")
	} else if err != nil {
		return err
	}
	standing, err := a.Directory.Standing(person)
	c.admin.Principal = standing.Principal
	return err
}

// presented returns the claims of the request's token, if it is genuine and for the admin API.
func (a *API) presented(r *http.Request, state *registry.State) (*token.Claims, error) {
	scheme, raw, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if raw == "" {
		return nil, errors.New("the admin API needs a token")
	}
	claims, err := a.verifier.Verify(raw, state.Keys.Public, time.Now())
	if err != nil {
		return nil, err
	}
	if claims.Audience != state.Policy.Admin.Resource {
		return nil, errors.New("the token is not for the admin API")
	}
	address := cmp.Or(a.URL, "https://"+r.Host) + r.URL.Path
	return claims, a.proofs.Check(r.Header, scheme, r.Method, address, raw, claims.Key.Thumbprint)
}

// GetCaller implements the RPC.
func (a *API) GetCaller(ctx context.Context, _ *adminv1.GetCallerRequest) (*adminv1.GetCallerResponse, error) {
	c := callFrom(ctx)
	return &adminv1.GetCallerResponse{Actor: c.by.Actor, Email: c.email, Scopes: c.state.Policy.AdminScopes(c.admin), Issuer: a.Config.Issuer}, nil
}
