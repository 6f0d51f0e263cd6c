package admin

import (
	"context"
	"crypto/hmac"
	"net"
	"net/http"
	"strings"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/internal/refusal"
	"github.com/emas/emas/internal/registry"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

// A call is an authorized request.
type call struct {
	// state is the registry as it was when the call began.
	state *registry.State
	// by starts the audit event of whatever the call changes.
	by audit.Event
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
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), callKey{}, c)))
	})
}

func (a *API) admit(r *http.Request) (c call, err error) {
	c.by.Address, _, _ = net.SplitHostPort(r.RemoteAddr)
	refuse := func(code connect.Code, message string) error {
		ref := a.Audit.Refuse(r.Context(), c.by, refusal.AccessDenied.Say(message).Because("admin call "+r.URL.Path))
		return fail(code, message+"; reference "+ref)
	}
	token, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	if !ok || a.BreakGlass == "" || !hmac.Equal([]byte(token), []byte(a.BreakGlass)) {
		return c, refuse(connect.CodeUnauthenticated, "the admin API needs the token in data_dir/admin.token as a bearer token")
	}
	c.by.Actor = "break-glass"
	if needs(r.URL.Path) == adminv1.Permission_PERMISSION_UNSPECIFIED {
		return c, refuse(connect.CodePermissionDenied, "no permission allows this call")
	}
	if c.state, err = a.Registry.Current(r.Context()); err != nil {
		return c, connect.NewError(connect.CodeUnavailable, err)
	}
	return c, nil
}
