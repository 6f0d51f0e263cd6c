package admin_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/emas/emas/internal/adminclient"
	"github.com/emas/emas/internal/config"
	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/problem"
	"github.com/emas/emas/internal/sandbox"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

func breakGlass(e *emastest.Env) string {
	text, err := os.ReadFile(config.AdminTokenFile(e.Config))
	e.Must(err)
	return strings.TrimSpace(string(text))
}

func everyRPC() (methods []protoreflect.MethodDescriptor) {
	protoregistry.GlobalFiles.RangeFilesByPackage("emas.admin.v1", func(file protoreflect.FileDescriptor) bool {
		for i := range file.Services().Len() {
			for j := range file.Services().Get(i).Methods().Len() {
				methods = append(methods, file.Services().Get(i).Methods().Get(j))
			}
		}
		return true
	})
	return methods
}

func TestEveryRPCNeedsAPermissionAndAToken(t *testing.T) {
	t.Parallel()
	e := emastest.Start(t, emastest.Options{})
	mcpToken := "Bearer " + e.Flow(emastest.Dana).Tokens().AccessToken
	status := func(address, authorization string) int {
		reply, err := sandbox.Do(t.Context(), http.MethodPost, address, "{}", "Content-Type", "application/json", "Authorization", authorization)
		e.Must(err)
		return reply.Status
	}
	if len(everyRPC()) < 10 {
		t.Fatal("the RPCs were not found")
	}
	for _, rpc := range everyRPC() {
		path := fmt.Sprintf("/%s/%s", rpc.Parent().FullName(), rpc.Name())
		if proto.GetExtension(rpc.Options(), adminv1.E_Needs) == adminv1.Permission_PERMISSION_UNSPECIFIED {
			t.Errorf("%s names no permission", path)
		}
		admin := "Bearer " + breakGlass(e) // one RPC rotates it
		private := "http://" + e.Config.AdminListen + path
		for _, authorization := range []string{"", "Bearer ", mcpToken, admin + "x", emastest.Basic(e.Tickets.Credential.ClientId, e.Tickets.Credential.ClientSecret)} {
			if got := status(private, authorization); got != http.StatusUnauthorized {
				t.Errorf("%s with %.12q: HTTP %d", path, authorization, got)
			}
		}
		if got := status(e.Issuer+path, admin); got != http.StatusNotFound {
			t.Errorf("%s on the public listener: HTTP %d", path, got)
		}
		if got := status(private, admin); got == http.StatusUnauthorized || got == http.StatusForbidden || got >= http.StatusInternalServerError {
			t.Errorf("%s with the break-glass token and an empty request: HTTP %d", path, got)
		}
	}
	if got := status("http://"+e.Config.AdminListen+"/emas.admin.v1.PolicyService/Unlisted", "Bearer "+breakGlass(e)); got != http.StatusForbidden {
		t.Errorf("an RPC with no rule: HTTP %d", got)
	}
}

func TestApplyIsCheckedRepeatableAndRefusesToOverwrite(t *testing.T) {
	emastest.EachStore(t, func(t *testing.T, o emastest.Options) {
		e := emastest.Start(t, o)
		current, err := e.Admin.GetPolicy(t.Context(), &adminv1.GetPolicyRequest{})
		e.Must(err)
		apply := func(title string) (*adminv1.ApplyPolicyResponse, error) {
			current.Policy.Servers[0].Title = title
			return e.Admin.ApplyPolicy(t.Context(), &adminv1.ApplyPolicyRequest{Policy: current.Policy, BaseVersion: &current.Version})
		}
		for _, changed := range []bool{true, false} {
			if applied, err := apply("Tickets"); err != nil || applied.Version != 2 || applied.Changed != changed {
				t.Errorf("got %v, %v", applied, err)
			}
		}
		if _, err := apply("Someone else's edit"); connect.CodeOf(err) != connect.CodeAborted {
			t.Errorf("an edit of version 1: %v", err)
		}
		current.Policy.Roles[0].Members[0].Idp = "crop"
		_, err = apply("")
		if problems, _ := errors.AsType[problem.List](adminclient.Problems(err)); len(problems) != 1 || problems[0].Path != "roles[0].members[0].idp" {
			t.Errorf("a faulty policy: %v", err)
		}
		if now, err := e.Admin.GetPolicy(t.Context(), &adminv1.GetPolicyRequest{}); err != nil || now.Version != 2 || now.Policy.Servers[0].Title != "Tickets" {
			t.Errorf("in force: %v, %v", now, err)
		}
	})
}

func TestListsPage(t *testing.T) {
	emastest.EachStore(t, func(t *testing.T, o emastest.Options) {
		e := emastest.Start(t, o)
		e.Flow(emastest.Sam).Tokens()
		e.Flow(emastest.Dana).Tokens()
		e.Flow(emastest.Noor).Open()
		e.Revoke(emastest.Dana)
		var seen []string
		people := &adminv1.ListPeopleRequest{PageSize: 2}
		for more := true; more; more = people.PageToken != "" {
			page, err := e.Admin.ListPeople(t.Context(), people)
			e.Must(err)
			for _, p := range page.People {
				seen = append(seen, p.Subject)
			}
			people.PageToken = page.NextPageToken
		}
		events := &adminv1.ListEventsRequest{User: emastest.Dana.EmployeeNumber, PageSize: 1}
		for more := true; more; more = events.PageToken != "" {
			page, err := e.Admin.ListEvents(t.Context(), events)
			e.Must(err)
			for _, event := range page.Events {
				seen = append(seen, event.Type)
			}
			events.PageToken = page.NextPageToken
		}
		if got, want := strings.Join(seen, " "), "dana noor sam person.revoked consent.given person.signed_in"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	})
}
