package e2e

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/emas/emas/idp/idptest"
	"github.com/emas/emas/internal/adminclient"
	"github.com/emas/emas/internal/bench/crowd"
	"github.com/emas/emas/internal/directory"
	"github.com/emas/emas/internal/sandbox"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

func ask[Request, Response proto.Message](w *wide, rpc func(context.Context, Request) (Response, error), request Request) Response {
	w.t.Helper()
	response, err := rpc(w.t.Context(), request)
	w.Must(err)
	return response
}

// The first of the crowd is only ever read about.
var (
	first    = crowd.Design.Person(0)
	firstID  = personID(first)
	question = &adminv1.Question{Server: crowd.Server(0), Client: crowd.Client(1), Tool: "create_2"}
)

func personID(u idptest.User) string { return directory.PersonID(crowd.Provider, u.Subject) }

var wideRPCs = []wideRow{
	{"GetCaller", 0, func(w *wide, _ int) {
		w.check(ask(w, w.Admin.GetCaller, &adminv1.GetCallerRequest{}).Issuer == w.Issuer)
	}},
	{"ListPeople", 100, func(w *wide, n int) {
		w.check(len(ask(w, w.Admin.ListPeople, &adminv1.ListPeopleRequest{PageSize: uint32(n)}).People) == n)
	}},
	{"GetPerson (groups)", 100, func(w *wide, n int) {
		u := w.member(n)
		w.Flow(u).Tokens()
		w.start()
		w.check(len(ask(w, w.Admin.GetPerson, &adminv1.GetPersonRequest{User: u.Email}).Roles) == min(n-1, w.Roles())+2)
	}},
	{"ListGrants", 100, func(w *wide, n int) {
		w.check(len(ask(w, w.Admin.ListGrants, &adminv1.ListGrantsRequest{PageSize: uint32(n)}).Grants) == n)
	}},
	{"ListGrants (of one server)", 0, func(w *wide, _ int) {
		w.check(ask(w, w.Admin.ListGrants, &adminv1.ListGrantsRequest{Server: crowd.Server(0)}).Grants[0].Grant.Resource == crowd.Resource(0))
	}},
	{"ListServers", 100, func(w *wide, n int) {
		w.check(len(ask(w, w.Admin.ListServers, &adminv1.ListServersRequest{PageSize: uint32(n)}).Servers) == min(n, w.Servers+2))
	}},
	{"ListRoles", 100, func(w *wide, n int) {
		w.check(len(ask(w, w.Admin.ListRoles, &adminv1.ListRolesRequest{PageSize: uint32(n)}).Roles) >= min(n, w.Roles()))
	}},
	{"ListClients", 0, func(w *wide, _ int) {
		w.check(len(ask(w, w.Admin.ListClients, &adminv1.ListClientsRequest{}).Clients) > crowd.Clients)
	}},
	{"ListEvents", 100, func(w *wide, n int) {
		w.check(len(ask(w, w.Admin.ListEvents, &adminv1.ListEventsRequest{PageSize: uint32(n)}).Events) == n)
	}},
	{"GetEvent", 0, func(w *wide, _ int) {
		ref := ask(w, w.Admin.ListEvents, &adminv1.ListEventsRequest{User: first.Email}).Events[0].Ref
		w.start()
		w.check(ask(w, w.Admin.GetEvent, &adminv1.GetEventRequest{Ref: ref}).Event.Person == firstID)
	}},
	{"GetActivity (hours)", 16, func(w *wide, n int) {
		w.check(len(ask(w, w.Admin.GetActivity, &adminv1.GetActivityRequest{Period: durationpb.New(time.Hour), Periods: uint32(n)}).Periods) == n)
	}},
	{"GetServerAlerts", 0, func(w *wide, _ int) {
		w.check(len(ask(w, w.Admin.GetServerAlerts, &adminv1.GetServerAlertsRequest{}).ChangedContracts) == 0)
	}},
	{"Explain", 0, func(w *wide, _ int) {
		w.check(ask(w, w.Admin.Explain, &adminv1.ExplainRequest{Question: question, User: first.Email}).Allowed)
	}},
	{"WhoCan", 0, func(w *wide, _ int) {
		w.check(int(ask(w, w.Admin.WhoCan, &adminv1.WhoCanRequest{Question: question}).PeopleCount) >= w.People/w.Servers)
	}},
	{"GetInventory (of a person)", 0, func(w *wide, _ int) {
		w.check(len(ask(w, w.Admin.GetInventory, &adminv1.GetInventoryRequest{User: first.Email}).Servers) > 2)
	}},
	{"GetInventory (of a client)", 0, func(w *wide, _ int) {
		w.check(len(ask(w, w.Admin.GetInventory, &adminv1.GetInventoryRequest{Agent: "cli"}).Servers) == w.Servers+2)
	}},
	{"GetReport (one server)", 0, func(w *wide, _ int) {
		w.check(len(ask(w, w.Admin.GetReport, &adminv1.GetReportRequest{Servers: []string{crowd.Server(0)}}).Servers) == 1)
	}},
	{"GetReport (all)", 0, func(w *wide, _ int) {
		w.check(len(ask(w, w.Admin.GetReport, &adminv1.GetReportRequest{}).Servers) == w.Servers+2)
	}},
	{"ListLeavers", 20, func(w *wide, n int) {
		w.check(len(ask(w, w.Admin.ListLeavers, &adminv1.ListLeaversRequest{State: "blocked", PageSize: uint32(n)}).Leavers) >= min(n, w.Leavers))
	}},
	{"ListReceipts", 20, func(w *wide, n int) {
		w.check(len(ask(w, w.Admin.ListReceipts, &adminv1.ListReceiptsRequest{PageSize: uint32(n)}).Receipts) >= min(n, w.Leavers))
	}},
	{"GetReceipt (sealed)", 0, func(w *wide, _ int) { w.signedReceipt(w.Person(w.People)) }},
	{"GetReceipt (open)", 0, func(w *wide, _ int) {
		u := w.someone()
		w.Revoke(u)
		w.signedReceipt(u)
	}},
	{"GetReceiptKeys", 0, func(w *wide, _ int) {
		w.isKeySet(ask(w, w.Admin.GetReceiptKeys, &adminv1.GetReceiptKeysRequest{}).Jwks)
	}},
	{"GetAuditKeys", 0, func(w *wide, _ int) { w.isKeySet(ask(w, w.Admin.GetAuditKeys, &adminv1.GetAuditKeysRequest{}).Jwks) }},
	{"ListKeys", 0, func(w *wide, _ int) { w.check(len(ask(w, w.Admin.ListKeys, &adminv1.ListKeysRequest{}).Keys) >= 2) }},
	{"GetContract", 0, func(w *wide, _ int) {
		w.check(strings.Contains(ask(w, w.Admin.GetContract, &adminv1.GetContractRequest{Server: crowd.Server(0)}).Approved.File, "create_2"))
	}},
	{"PullContract", 0, func(w *wide, _ int) {
		w.check(strings.Contains(ask(w, w.Admin.PullContract, &adminv1.PullContractRequest{Server: "wiki"}).Live.File, "search_wiki"))
	}},
	{"ApproveContract (tools)", 20, func(w *wide, n int) {
		file := w.contract(n)
		w.start()
		w.check(int(ask(w, w.Admin.ApproveContract, &adminv1.ApproveContractRequest{Server: crowd.Server(1), File: file}).Tools) == n)
	}},
	{"CheckServer", 0, func(w *wide, _ int) {
		w.check(len(ask(w, w.Admin.CheckServer, &adminv1.CheckServerRequest{Server: "wiki"}).Findings) > 5)
	}},
	{"StartSignInTest", 0, func(w *wide, _ int) { w.signInTest() }},
	{"GetSignInTest", 0, func(w *wide, _ int) {
		id := w.signInTest()
		w.start()
		w.check(!ask(w, w.Admin.GetSignInTest, &adminv1.GetSignInTestRequest{Id: id}).Done)
	}},
	{"ListClientRequests", 0, func(w *wide, _ int) {
		w.check(len(ask(w, w.Admin.ListClientRequests, &adminv1.ListClientRequestsRequest{}).Requests) == 0)
	}},
	{"ReviewClientDocument", 0, func(w *wide, _ int) {
		w.check(ask(w, w.Admin.ReviewClientDocument, &adminv1.ReviewClientDocumentRequest{Client: "agent"}).Client.ClientId == w.AgentID)
	}},
	{"CreateClientSecret", 0, func(w *wide, _ int) { w.check(w.ClientSecret("nightly") != "") }},
	{"CreateServerCredential", 0, func(w *wide, _ int) {
		_, secret := w.ServerCredential(crowd.Server(w.turn % w.Servers))
		w.check(secret != "")
	}},
	{"GetPolicy", 0, func(w *wide, _ int) { w.check(len(w.policy().Roles) > w.Roles()) }},
	{"ListPolicyVersions", 0, func(w *wide, _ int) {
		w.check(len(ask(w, w.Admin.ListPolicyVersions, &adminv1.ListPolicyVersionsRequest{}).Versions) > 1)
	}},
	{"PlanPolicy (one role goes)", 0, func(w *wide, _ int) {
		p := w.policy()
		p.Roles = p.Roles[:len(p.Roles)-1]
		w.start()
		w.check(len(ask(w, w.Admin.PlanPolicy, &adminv1.PlanPolicyRequest{Policy: p}).Edits) == 1)
	}},
	{"PlanPolicy (everyone loses a client)", 0, func(w *wide, _ int) {
		p := w.policy()
		p.Clients = p.Clients[:len(p.Clients)-1]
		w.start()
		w.check(int(ask(w, w.Admin.PlanPolicy, &adminv1.PlanPolicyRequest{Policy: p}).PeopleLosing) >= w.People)
	}},
	{"ApplyPolicy", 0, func(w *wide, _ int) {
		p := w.editedPolicy()
		w.start()
		w.check(ask(w, w.Admin.ApplyPolicy, &adminv1.ApplyPolicyRequest{Policy: p}).Changed)
	}},
	{"RollbackPolicy", 0, func(w *wide, _ int) {
		version := ask(w, w.Admin.ApplyPolicy, &adminv1.ApplyPolicyRequest{Policy: w.editedPolicy()}).Version
		w.start()
		w.check(ask(w, w.Admin.RollbackPolicy, &adminv1.RollbackPolicyRequest{Version: version - 1}).Applied.Changed)
	}},
	{"ApproveClient", 0, func(w *wide, _ int) {
		version := ask(w, w.Admin.ApproveClient, &adminv1.ApproveClientRequest{ClientId: w.Web.URL + "/new.json", Name: "new", Roles: []string{"staff"}, AlsoWildcardRoles: true}).Version
		w.stop()
		w.check(ask(w, w.Admin.RollbackPolicy, &adminv1.RollbackPolicyRequest{Version: version - 1}).Applied.Narrowed)
	}},
	{"RevokePerson", 0, func(w *wide, _ int) {
		w.did("revoked", 1, ask(w, w.Admin.RevokePerson, &adminv1.RevokePersonRequest{User: w.someone().Email}).Receipt)
	}},
	{"RevokeTokens (of a client)", 0, func(w *wide, _ int) {
		w.did("revoked", 1, ask(w, w.Admin.RevokeTokens, &adminv1.RevokeTokensRequest{Target: &adminv1.RevokeTokensRequest_Client{Client: crowd.Client(9)}}).Receipt)
	}},
	{"OffboardPerson", 0, func(w *wide, _ int) { w.undo(w.offboard(w.someone()).Id, 1) }},
	{"ReinstatePerson", 0, func(w *wide, _ int) {
		u := w.someone()
		w.offboard(u)
		w.start()
		w.did("lifted", 1, ask(w, w.Admin.ReinstatePerson, &adminv1.ReinstatePersonRequest{User: u.Email}).Receipt)
	}},
	{"OffboardRows", 100, func(w *wide, n int) { w.undo(w.offboardRows(n), n) }},
	{"WithdrawLeavers", 100, func(w *wide, n int) {
		id := w.offboardRows(n)
		w.start()
		w.did("lifted", n, ask(w, w.Admin.WithdrawLeavers, &adminv1.WithdrawLeaversRequest{Receipt: id}).Receipt)
	}},
	{"SetAliases", 100, func(w *wide, n int) {
		request := &adminv1.SetAliasesRequest{Webhook: "hr"}
		for i := range n {
			request.Aliases = append(request.Aliases, &adminv1.Alias{HrId: fmt.Sprint(i), User: w.someone().Email})
		}
		w.start()
		ask(w, w.Admin.SetAliases, request)
	}},
	{"RotateKeys", 0, func(w *wide, _ int) {
		w.check(ask(w, w.Admin.RotateKeys, &adminv1.RotateKeysRequest{}).SignsFrom.AsTime().After(time.Now()))
	}},
	{"RotateBreakGlassToken", 0, func(w *wide, _ int) {
		ask(w, w.Admin.RotateBreakGlassToken, &adminv1.RotateBreakGlassTokenRequest{})
		w.takeNewToken()
	}},
}

// page returns the row of a console page that shows some text.
func page(name, path, want string) wideRow {
	return wideRow{name, 0, func(w *wide, _ int) { _ = w.open(w.admin, w.console+path, want) }}
}

var widePages = []wideRow{
	page("GET /console/{$}", "", "Revocation delay"),
	page("GET /console/access", "access", crowd.Role(0)),
	page("GET /console/people", "people?q=employee", first.Email),
	page("GET /console/people/{id}", "people/"+firstID, crowd.Resource(0)),
	page("GET /console/people/{id}/{action}", "people/"+firstID+"/offboard", first.Name),
	page("GET /console/leavers", "leavers?state=blocked", "webhook:hr"),
	page("GET /console/receipts", "receipts", "/console/receipts/"),
	page("GET /console/clients", "clients", "Client requests"),
	page("GET /console/servers", "servers", crowd.Resource(0)),
	page("GET /console/servers/{name}", "servers/"+crowd.Server(0), crowd.Server(0)),
	page("GET /console/policy", "policy", "break-glass"),
	page("GET /console/explain", "explain?"+url.Values{"user": {first.Email}, "server": {question.Server}, "client": {question.Client}, "name": {question.Tool}}.Encode(), crowd.Role(0)),
	page("GET /console/audit", "audit?user="+firstID, "person.signed_in"),
	{"GET /console/receipts/{id}", 0, func(w *wide, _ int) {
		id := w.latestReceipt(w.Person(w.People).Email).Id
		w.start()
		_ = w.open(w.admin, w.console+"receipts/"+id, crowd.Server(w.Servers-1)+"-guard")
	}},
	{"POST /console/people/{id}/{action} (and its receipt)", 0, func(w *wide, _ int) {
		_ = w.press(w.open(w.admin, w.console+"people/"+personID(w.someone())+"/revoke", "Revoke"), "confirm", "revoked")
	}},
	{"POST /console/servers/{name}/pull", 0, func(w *wide, _ int) {
		_ = w.press(w.open(w.admin, w.console+"servers/tickets", "tickets"), "pull", "search_tickets")
	}},
	{"POST /console/servers/{name}/approve", 0, func(w *wide, _ int) {
		other, err := crowd.Contract(w.Wiki.URL, 1)
		w.Must(err)
		ask(w, w.Admin.ApproveContract, &adminv1.ApproveContractRequest{Server: "wiki", File: other.File()})
		ask(w, w.Admin.PullContract, &adminv1.PullContractRequest{Server: "wiki"})
		w.check(!w.press(w.open(w.admin, w.console+"servers/wiki", "search_wiki"), "approve", "wiki").Has("approve"))
	}},
}

// press starts the clock, and presses a button of the console.
func (w *wide) press(page *sandbox.Page, button, want string) *sandbox.Page {
	w.t.Helper()
	w.start()
	next, err := w.admin.Press(w.t.Context(), page, button)
	return w.shows(next, err, want)
}

func (w *wide) isKeySet(text string) { w.check(strings.Contains(text, `"kid"`)) }

func (w *wide) did(action string, people int, r *adminv1.Receipt) {
	w.t.Helper()
	if len(r.Effects) != people || r.Effects[0].Action != action {
		w.t.Fatalf("want %d %s, got %.500v", people, action, r)
	}
}

func (w *wide) latestReceipt(user string) *adminv1.Receipt {
	return ask(w, w.Admin.ListReceipts, &adminv1.ListReceiptsRequest{User: user, PageSize: 1}).Receipts[0]
}

func (w *wide) signedReceipt(about idptest.User) string {
	id := w.latestReceipt(about.Email).Id
	w.start()
	found := ask(w, w.Admin.GetReceipt, &adminv1.GetReceiptRequest{Id: id})
	w.check(len(found.Receipt.Servers) == w.Servers+2 && found.Signed != "")
	return found.Signed
}

func (w *wide) offboard(u idptest.User) *adminv1.Receipt {
	r := ask(w, w.Admin.OffboardPerson, &adminv1.OffboardPersonRequest{User: u.Email}).Receipt
	w.did("blocked", 1, r)
	return r
}

func (w *wide) offboardRows(n int) (receipt string) {
	request := &adminv1.OffboardRowsRequest{}
	for range n {
		request.Rows = append(request.Rows, &adminv1.LeaverRow{EmployeeNumber: w.someone().EmployeeNumber})
	}
	w.start()
	return ask(w, w.Admin.OffboardRows, request).Receipt.Id
}

// undo stops the clock, and lifts the blocks on a receipt, of which there must be n.
func (w *wide) undo(receipt string, n int) {
	w.t.Helper()
	w.stop()
	w.did("lifted", n, ask(w, w.Admin.WithdrawLeavers, &adminv1.WithdrawLeaversRequest{Receipt: receipt}).Receipt)
}

func (w *wide) contract(tools int) string {
	c, err := crowd.Contract(crowd.Resource(1), tools)
	w.Must(err)
	return c.File()
}

func (w *wide) signInTest() string {
	started := ask(w, w.Admin.StartSignInTest, &adminv1.StartSignInTestRequest{Idp: crowd.Provider})
	w.check(strings.HasPrefix(started.Url, w.Issuer))
	return started.Id
}

func (w *wide) policy() *policyv1.Policy {
	return ask(w, w.Admin.GetPolicy, &adminv1.GetPolicyRequest{}).Policy
}

func (w *wide) editedPolicy() *policyv1.Policy {
	p := w.policy()
	p.Roles[0].Description = fmt.Sprint("edit ", w.turn)
	return p
}

func (w *wide) takeNewToken() {
	w.stop()
	_, refused := w.Admin.GetCaller(w.t.Context(), &adminv1.GetCallerRequest{})
	api, err := adminclient.Local(w.Config)
	w.check(refused != nil && err == nil)
	w.Admin = api
}
