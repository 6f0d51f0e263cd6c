package idptest

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"
)

// serveUserDelta lists the accounts whose state differs from that in the token,
// which spells the state of each account in turn as the caller last saw it.
func (p *IdP) serveUserDelta(w http.ResponseWriter, r *http.Request) {
	if !p.mayReadUsers(w, r) {
		return
	}
	const unseen = "-"
	seen := r.Form.Get("$deltatoken")
	if len(seen) > len(p.accounts) {
		writeGraphError(w, http.StatusGone, "resyncRequired")
		return
	}
	states := []byte(seen + strings.Repeat(unseen, len(p.accounts)-len(seen)))
	users, link := []object{}, "@odata.deltaLink"
	for i, a := range p.accounts {
		state := cmp.Or(map[status]byte{disabled: 'd', deleted: 'x'}[a.status], 'a')
		if state == states[i] {
			continue
		}
		if len(users) == cmp.Or(p.behavior.GraphPageSize, 200) {
			link = "@odata.nextLink"
			break
		}
		user := object{}
		set(user, "id", a.Subject)
		if a.status == deleted {
			set(user, "@removed", map[string]string{"reason": "changed"})
		} else {
			set(user, "accountEnabled", a.status != disabled)
		}
		users, states[i] = append(users, user), state
	}
	body := object{"value": []byte("[]")}
	set(body, "value", users)
	set(body, link, p.origin+r.URL.Path+"?"+url.Values{"$deltatoken": {string(states)}}.Encode())
	body.write(w, http.StatusOK)
}
