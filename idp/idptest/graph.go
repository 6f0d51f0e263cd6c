package idptest

import (
	"cmp"
	"net/http"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// graph checks the token of a Microsoft Graph request, and finds its user.
func (p *IdP) graph(handler func(http.ResponseWriter, *http.Request, *account)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch a := p.account(r.PathValue("id")); {
		case !p.mayReadUsers(w, r):
		case a == nil || a.status == deleted:
			writeGraphError(w, http.StatusNotFound, "Request_ResourceNotFound")
		default:
			handler(w, r, a)
		}
	}
}

// mayReadUsers answers the request itself if its token does not allow that.
func (p *IdP) mayReadUsers(w http.ResponseWriter, r *http.Request) bool {
	t := p.bearer(r)
	if t == nil {
		writeGraphError(w, http.StatusUnauthorized, "InvalidAuthenticationToken")
	} else if !t.readsUser {
		writeGraphError(w, http.StatusForbidden, "Authorization_RequestDenied")
	}
	return t != nil && t.readsUser
}

func writeGraphError(w http.ResponseWriter, status int, code string) {
	body := object{}
	set(body, "error", map[string]string{"code": code, "message": http.StatusText(status)})
	body.write(w, status)
}

func serveGraphUser(w http.ResponseWriter, _ *http.Request, a *account) {
	body := object{}
	set(body, "id", a.Subject)
	set(body, "accountEnabled", a.status != disabled)
	set(body, "employeeId", a.EmployeeNumber)
	body.write(w, http.StatusOK)
}

// serveMemberOf lists a user's groups, after a directory role and an
// administrative unit that callers must not take for groups.
func (p *IdP) serveMemberOf(w http.ResponseWriter, r *http.Request, a *account) {
	type member struct {
		Type string `json:"@odata.type"`
		ID   string `json:"id"`
	}
	members := []member{
		{"#microsoft.graph.directoryRole", "00000000-0000-4000-8000-000000000001"},
		{"#microsoft.graph.administrativeUnit", "00000000-0000-4000-8000-000000000002"},
	}
	for _, group := range a.Groups {
		members = append(members, member{"#microsoft.graph.group", group})
	}
	query := r.URL.Query()
	top, topErr := strconv.Atoi(cmp.Or(query.Get("$top"), "100"))
	start, startErr := strconv.Atoi(cmp.Or(query.Get("$skiptoken"), "0"))
	if topErr != nil || startErr != nil || top < 1 || top > 999 || start < 0 || start >= len(members) {
		writeGraphError(w, http.StatusBadRequest, "Request_UnsupportedQuery")
		return
	}
	end := min(start+min(top, cmp.Or(p.behavior.GraphPageSize, top)), len(members))
	body := object{}
	set(body, "value", members[start:end])
	if end < len(members) {
		query.Set("$skiptoken", strconv.Itoa(end))
		set(body, "@odata.nextLink", p.origin+r.URL.EscapedPath()+"?"+query.Encode())
	}
	body.write(w, http.StatusOK)
}

func serveMemberGroups(w http.ResponseWriter, _ *http.Request, a *account) {
	const limit = 11_000
	if len(a.Groups) > limit {
		writeGraphError(w, http.StatusBadRequest, "Directory_ResultSizeLimitExceeded")
		return
	}
	body := object{"value": jsontext.Value("[]")}
	set(body, "value", a.Groups)
	body.write(w, http.StatusOK)
}
