package admin_test

import (
	"context"
	"net/http"
	"slices"
	"testing"

	"connectrpc.com/connect"

	"github.com/emas/emas/internal/config"
	"github.com/emas/emas/internal/emastest"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
	"github.com/emas/emas/proto/emas/admin/v1/adminv1connect"
)

func TestGRPC(t *testing.T) {
	e := withAdmins(t, emastest.Options{})
	onlyHTTP2 := &http.Transport{Protocols: &http.Protocols{}}
	onlyHTTP2.Protocols.SetUnencryptedHTTP2(true)
	defer onlyHTTP2.CloseIdleConnections()
	client, address := &http.Client{Transport: onlyHTTP2}, config.AdminURL(e.Config)
	admin := adminv1connect.NewAdminServiceClient(client, address, connect.WithGRPC())
	audit := adminv1connect.NewAuditServiceClient(client, address, connect.WithGRPC())
	bearing := func(token string) context.Context {
		ctx, call := connect.NewClientContext(t.Context())
		call.RequestHeader().Set("Authorization", "Bearer "+token)
		return ctx
	}
	editor := adminFlow(e, emastest.Sam).Tokens().AccessToken
	caller, err := admin.GetCaller(bearing(editor), &adminv1.GetCallerRequest{})
	if err != nil || caller.Email != emastest.Sam.Email || !slices.Contains(caller.Scopes, "policy-editor") {
		t.Errorf("got %v, %v", caller, err)
	}
	// The words show that the status came in gRPC's own form, and was not guessed from HTTP's.
	_, err = admin.GetCaller(t.Context(), &adminv1.GetCallerRequest{})
	wantCode(t, "no token", err, connect.CodeUnauthenticated, "needs a token")
	_, err = audit.GetEvent(bearing(editor), &adminv1.GetEventRequest{Ref: "NONE"})
	wantCode(t, "too little scope", err, connect.CodePermissionDenied, "needs the admin scope auditor")
	_, err = audit.GetEvent(bearing(breakGlass(e)), &adminv1.GetEventRequest{Ref: "NONE"})
	wantCode(t, "an error of the RPC", err, connect.CodeNotFound, "has no event")
}
