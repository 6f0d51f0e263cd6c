package admin_test

import (
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/emas/emas/idp/idptest"
	"github.com/emas/emas/internal/adminclient"
	"github.com/emas/emas/internal/config"
	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/need"
	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/sandbox"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// The standard policy has three roles and three clients before these.
const owners, editors, robots, hr = 3, 4, 5, 3

// withAdmins makes Dana an owner, Sam a policy editor and the client hr an offboarder.
func withAdmins(t *testing.T, o emastest.Options) *emastest.Env {
	t.Parallel()
	e := emastest.Start(t, o)
	role := func(name, scope string, m *policyv1.Member, clients ...string) *policyv1.Role {
		return &policyv1.Role{Name: name, Members: []*policyv1.Member{m}, Access: []*policyv1.Access{{Server: "emas", Scopes: []string{scope}, Clients: clients}}}
	}
	e.EditPolicy(func(p *policyv1.Policy) {
		p.Clients = append(p.Clients, &policyv1.Client{Name: "hr", ClientId: "hr", GrantTypes: []string{"client_credentials"}})
		p.Roles = append(p.Roles,
			role("owners", "owner", &policyv1.Member{Idp: "corp", Users: []string{"dana"}}, "emas-cli", "emas-console"),
			role("editors", "policy-editor", &policyv1.Member{Idp: "corp", Groups: []string{"support-team"}}, "emas-cli"),
			role("robots", "offboarder", &policyv1.Member{Clients: []string{"hr"}}, "hr"))
	})
	return e
}

func adminFlow(e *emastest.Env, who idptest.User, pairs ...string) *emastest.Flow {
	return e.Flow(who, append([]string{"client_id", "emas-cli", "resource", e.Issuer + "/admin", "redirect_uri", "http://127.0.0.1:9" + policy.CLICallback}, pairs...)...)
}

func with(e *emastest.Env, token string) *adminclient.Client {
	return adminclient.New(config.AdminURL(e.Config), token, http.DefaultTransport)
}

func as(e *emastest.Env, who idptest.User) *adminclient.Client {
	return with(e, adminFlow(e, who).Tokens().AccessToken)
}

func edit(t *testing.T, api *adminclient.Client, change func(*policyv1.Policy)) error {
	current, err := api.GetPolicy(t.Context(), &adminv1.GetPolicyRequest{})
	if err != nil {
		t.Fatal(err)
	}
	change(current.Policy)
	_, err = api.ApplyPolicy(t.Context(), &adminv1.ApplyPolicyRequest{Policy: current.Policy})
	return err
}

func wantCode(t *testing.T, what string, err error, code connect.Code, words string) {
	t.Helper()
	if connect.CodeOf(err) != code || !strings.Contains(fmt.Sprint(err), words) {
		t.Errorf("%s: got %v, want %s with %q", what, err, code, words)
	}
}

func whoami(t *testing.T, api *adminclient.Client) error {
	_, err := api.GetCaller(t.Context(), &adminv1.GetCallerRequest{})
	return err
}

func TestEachScopeOpensItsOwnRPCs(t *testing.T) {
	e := withAdmins(t, emastest.Options{})
	e.EditPolicy(func(p *policyv1.Policy) { p.Roles[robots].Access[0].Scopes = []string{"owner"} })
	secret := e.ClientSecret("hr")
	for scope, opens := range map[string]string{
		"viewer": "VIEW", "auditor": "VIEW AUDIT READ_RECEIPT", "offboarder": "VIEW OFFBOARD READ_RECEIPT", "policy-editor": "VIEW EDIT_POLICY",
		"owner": "VIEW AUDIT READ_RECEIPT OFFBOARD EDIT_POLICY OWN",
	} {
		token := e.OK(e.Token(e.MachineForm(secret, "client_id", "hr", "resource", e.Issuer+"/admin", "scope", scope))).AccessToken
		for _, rpc := range everyRPC() {
			// A body that cannot be read is refused only after authorization, and changes nothing.
			reply, err := sandbox.Do(t.Context(), http.MethodPost, fmt.Sprintf("%s/%s/%s", config.AdminURL(e.Config), rpc.Parent().FullName(), rpc.Name()),
				"{", "Content-Type", "application/json", "Authorization", "Bearer "+token)
			e.Must(err)
			needs := strings.TrimPrefix(proto.GetExtension(rpc.Options(), adminv1.E_Needs).(adminv1.Permission).String(), "PERMISSION_")
			if refused := reply.Status == http.StatusForbidden; refused == slices.Contains(strings.Fields(opens), needs) || reply.Status == http.StatusUnauthorized {
				t.Errorf("%s calling %s: HTTP %d", scope, rpc.Name(), reply.Status)
			}
		}
	}
}

func TestAdminAndMCPTokensStayApart(t *testing.T) {
	e := withAdmins(t, emastest.Options{})
	for what, flow := range map[string]*emastest.Flow{
		"an owner's MCP client asks for the admin API": e.Flow(emastest.Dana, "resource", e.Issuer+"/admin", "scope", "owner"),
		"the CLI asks for a server that admits *":      adminFlow(e, emastest.Dana, "resource", e.Tickets.URL),
		"someone with no admin role":                   adminFlow(e, emastest.Noor),
	} {
		if back, err := flow.Browser.Authorize(t.Context(), flow.URL()); err == nil && back.Query().Has("code") {
			t.Errorf("%s, and gets a code", what)
		}
	}
	e.Dies(adminFlow(e, emastest.Dana).Tokens().AccessToken)
	wantCode(t, "an owner's MCP token", whoami(t, with(e, e.Flow(emastest.Dana).Tokens().AccessToken)), connect.CodeUnauthenticated, "not for the admin API")

	for words, change := range map[string]func(*policyv1.Policy){
		"every MCP client": func(p *policyv1.Policy) { p.Roles[owners].Access[0].Clients = []string{"*"} },
		"published client": func(p *policyv1.Policy) { p.Roles[owners].Access[0].Clients = []string{"agent"} },
		"only for the":     func(p *policyv1.Policy) { p.Roles[0].Access[0].Clients = []string{"emas-cli"} },
		`no server "emas"`: func(p *policyv1.Policy) {
			p.Servers[0].Calls = []*policyv1.Call{{Server: "emas", Scopes: []string{"owner"}}}
		},
		`/admin" belongs`: func(p *policyv1.Policy) { p.Servers[0].Resource = e.Issuer + "/admin/" },
		`"emas" belongs`:  func(p *policyv1.Policy) { p.Servers[0].Name = "emas" },
		`-cli" belongs`:   func(p *policyv1.Policy) { p.Clients[1].ClientId = "emas-cli" },
	} {
		wantCode(t, "a policy", edit(t, e.Admin, change), connect.CodeInvalidArgument, words)
	}
	_, err := e.Admin.CreateClientSecret(t.Context(), &adminv1.CreateClientSecretRequest{Name: "emas-cli"})
	wantCode(t, "a secret for the CLI", err, connect.CodeFailedPrecondition, "public client")
	_, err = e.Admin.CreateServerCredential(t.Context(), &adminv1.CreateServerCredentialRequest{Name: "emas"})
	wantCode(t, "a credential for the admin API", err, connect.CodeNotFound, "no server")

	_, err = as(e, emastest.Dana).ApproveClient(t.Context(), &adminv1.ApproveClientRequest{ClientId: "cli", Roles: []string{"owners"}})
	e.Must(err)
	if applied := e.EditPolicy(func(p *policyv1.Policy) { p.Roles[owners].Access[0].Clients = []string{"emas-cli", "emas-console"} }); applied.Changed {
		t.Error("approving a client gave it the admin API")
	}
}

func TestOnlyAnOwnerChangesWhoAdministers(t *testing.T) {
	e := withAdmins(t, emastest.Options{})
	dana, sam := as(e, emastest.Dana), as(e, emastest.Sam)
	for what, change := range map[string]func(*policyv1.Policy){
		"members": func(p *policyv1.Policy) { p.Roles[owners].Members[0].Users = []string{"dana", "sam"} },
		"scopes":  func(p *policyv1.Policy) { p.Roles[editors].Access[0].Scopes = []string{"owner"} },
		"access":  func(p *policyv1.Policy) { p.Roles[0].Access = p.Roles[owners].Access },
		"removal": func(p *policyv1.Policy) { p.Roles = p.Roles[:robots] },
		"keys":    func(p *policyv1.Policy) { p.Clients[hr].JwksUri = e.Web.URL + "/keys" },
		"id":      func(p *policyv1.Policy) { p.Clients[hr].ClientId, p.Clients[2].ClientId = "nightly", "hr" },
		"sign-in": func(p *policyv1.Policy) { p.Clients[hr].RedirectUris = []string{"http://127.0.0.1/cb"} },
		"device":  func(p *policyv1.Policy) { p.Admin = &policyv1.Administration{DeviceLogin: true} },
	} {
		wantCode(t, what, edit(t, sam, change), connect.CodePermissionDenied, "only an owner")
	}
	for _, api := range []*adminclient.Client{dana, e.Admin} {
		wantCode(t, "no owner", edit(t, api, func(p *policyv1.Policy) { p.Roles[owners].Members = nil }), connect.CodePermissionDenied, "last owner")
	}
	_, err := sam.PlanPolicy(t.Context(), &adminv1.PlanPolicyRequest{Policy: &policyv1.Policy{}})
	wantCode(t, "a plan with no owner", err, connect.CodeFailedPrecondition, "last owner")
	wantCode(t, "a misspelt owner", edit(t, dana, func(p *policyv1.Policy) { p.Roles[owners].Members[0].Users = []string{"dnaa"} }),
		connect.CodePermissionDenied, "no longer be an owner")
	e.Must(edit(t, dana, func(p *policyv1.Policy) { p.Roles[owners].Members[0].Users = []string{"dana", "noor"} }))
	e.Must(edit(t, as(e, emastest.Noor), func(p *policyv1.Policy) { p.Roles[owners].Members[0].Users = []string{"noor"} }))
	wantCode(t, "a former owner", whoami(t, dana), connect.CodeUnauthenticated, "revoked")
	e.Must(edit(t, sam, func(p *policyv1.Policy) {
		p.Roles[owners].Access, p.Roles[owners].Description = append(p.Roles[owners].Access, p.Roles[0].Access...), "They own it"
		slices.Reverse(p.Roles)
	}))
}

func TestALeaverIsOutAtOnceOnEveryReplica(t *testing.T) {
	e := withAdmins(t, emastest.Options{Redis: true})
	other := adminclient.New(config.AdminURL(e.NewReplica().Config), adminFlow(e, emastest.Dana).Tokens().AccessToken, http.DefaultTransport)
	e.Must(whoami(t, other))
	robot := with(e, e.OK(e.Token(e.MachineForm(e.ClientSecret("hr"), "client_id", "hr", "resource", e.Issuer+"/admin", "scope", "offboarder"))).AccessToken)
	_, err := robot.OffboardPerson(t.Context(), &adminv1.OffboardPersonRequest{User: emastest.Dana.Email})
	e.Must(err)
	wantCode(t, "an offboarded owner", whoami(t, other), connect.CodeUnauthenticated, "revoked")
}

func TestTheConsoleCallsInProcessWithAPersonsToken(t *testing.T) {
	const console = "https://admin.acme.example"
	e := withAdmins(t, emastest.Options{Configure: func(c *configv1.Config) { c.Admin = &configv1.Admin{Url: console + "/"} }})
	token := adminFlow(e, emastest.Dana, "client_id", policy.ConsoleClient, "redirect_uri", console+policy.ConsoleCallback).Tokens().AccessToken
	handler := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: e.Config.AdminListen})
	caller, err := adminclient.InProcess(handler, token, "127.0.0.1:1").GetCaller(t.Context(), &adminv1.GetCallerRequest{})
	if err != nil || caller.Email != emastest.Dana.Email || !slices.Contains(caller.Scopes, "owner") {
		t.Errorf("got %v, %v", caller, err)
	}
}

func TestBreakGlassIsAuditedRotatedAndSwitchedOff(t *testing.T) {
	e := withAdmins(t, emastest.Options{})
	for range 3 {
		e.Must(whoami(t, e.Admin))
	}
	need.Eventually(t, "each use is in the audit file", func() bool {
		text, err := os.ReadFile(e.Config.Audit.File)
		return err == nil && strings.Count(string(text), "called /emas.admin.v1.AdminService/GetCaller") == 3
	})
	_, err := e.Admin.RotateBreakGlassToken(t.Context(), &adminv1.RotateBreakGlassTokenRequest{})
	e.Must(err)
	wantCode(t, "the old token", whoami(t, e.Admin), connect.CodeUnauthenticated, "")
	fresh := breakGlass(e)
	e.Must(whoami(t, with(e, fresh)))

	e.Reconfigure(func(c *configv1.Config) { c.Admin = &configv1.Admin{BreakGlass: new(false)} })
	wantCode(t, "switched off", whoami(t, e.Admin), connect.CodeUnauthenticated, "")
	e.Must(whoami(t, as(e, emastest.Dana)))
}

func TestRollbackIsJudgedLikeAnyChange(t *testing.T) {
	e := withAdmins(t, emastest.Options{})
	e.EditPolicy(func(p *policyv1.Policy) { p.Roles = p.Roles[:robots] })
	_, err := as(e, emastest.Sam).RollbackPolicy(t.Context(), &adminv1.RollbackPolicyRequest{Version: 2})
	wantCode(t, "an editor brings an admin back", err, connect.CodePermissionDenied, "only an owner")
	dana := as(e, emastest.Dana)
	_, err = dana.RollbackPolicy(t.Context(), &adminv1.RollbackPolicyRequest{Version: 1})
	wantCode(t, "back to before there were owners", err, connect.CodePermissionDenied, "last owner")
	_, err = dana.RollbackPolicy(t.Context(), &adminv1.RollbackPolicyRequest{Version: 2})
	e.Must(err)
}

func TestOnlyAnOwnerPutsOffAnExit(t *testing.T) {
	e := withAdmins(t, emastest.Options{})
	offboarder := with(e, e.OK(e.Token(e.MachineForm(e.ClientSecret("hr"), "client_id", "hr", "resource", e.Issuer+"/admin", "scope", "offboarder"))).AccessToken)
	leaveOn := func(api *adminclient.Client, date string) error {
		_, err := api.OffboardPerson(t.Context(), &adminv1.OffboardPersonRequest{User: emastest.Sam.Email, EffectiveAt: date, Remember: true})
		return err
	}
	e.Must(leaveOn(e.Admin, "2150-06-30"))
	wantCode(t, "a later date", leaveOn(offboarder, "2151-01-31"), connect.CodePermissionDenied, "only an owner")
	e.Must(leaveOn(offboarder, "2150-01-31"))
	e.Must(leaveOn(e.Admin, "2151-01-31"))
}

func TestAnOffboarderReadsOnlyTheirOwnReceipts(t *testing.T) {
	e := withAdmins(t, emastest.Options{})
	e.EditPolicy(func(p *policyv1.Policy) { p.Roles[editors].Access[0].Scopes = []string{"auditor"} })
	offboarder := with(e, e.OK(e.Token(e.MachineForm(e.ClientSecret("hr"), "client_id", "hr", "resource", e.Issuer+"/admin", "scope", "offboarder"))).AccessToken)
	offboard := func(api *adminclient.Client, user string) string {
		done, err := api.OffboardPerson(t.Context(), &adminv1.OffboardPersonRequest{User: user, Remember: true})
		e.Must(err)
		return done.Receipt.Id
	}
	read := func(api *adminclient.Client, id string) error {
		_, err := api.GetReceipt(t.Context(), &adminv1.GetReceiptRequest{Id: id})
		return err
	}
	own, another := offboard(offboarder, "kim@acme.example"), offboard(e.Admin, "lee@acme.example")
	e.Must(read(offboarder, own))
	wantCode(t, "another admin's receipt", read(offboarder, another), connect.CodePermissionDenied, "auditor")
	e.Must(read(as(e, emastest.Sam), another))
	e.Must(read(as(e, emastest.Dana), own))
}
