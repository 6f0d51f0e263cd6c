package faults

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/emas/emas/idp/idptest"
	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/sandbox"
	"github.com/emas/emas/internal/token"
	"github.com/emas/emas/metadata"
)

// filled returns JSON of exactly that size: a list between head and tail, with as many items as fit.
func filled(size int, head, tail string, item func(n int) string) string {
	var text strings.Builder
	text.Grow(size)
	text.WriteString(head + item(0))
	for n := 1; ; n++ {
		next := "," + item(n)
		if room := size - text.Len() - len(tail); len(next) > room {
			return text.String() + strings.Repeat(" ", room) + tail
		}
		text.WriteString(next)
	}
}

// mcpRequest calls a tool with many small values, all at that depth.
func mcpRequest(size, depth int) string {
	const envelope = 4 // the message, its params, the arguments and a row
	head := `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"search_tickets","arguments":{"rows":` + strings.Repeat("[", depth-envelope)
	rows := strings.Repeat(`,{"id":1,"state":"open"}`, 20)[1:]
	return filled(size, head, strings.Repeat("]", depth-envelope)+"}}}", func(int) string { return rows })
}

// largestJWT pads a JWT to within a few bytes of the limit.
func largestJWT(sign func(padding string) string) string {
	return sign(strings.Repeat("a", (16<<10-len(sign("")))*3/4-1))
}

func (l *lab) send(address, bearer, body string) *sandbox.Reply {
	reply, err := sandbox.Do(l.t.Context(), http.MethodPost, address, body, "Authorization", "Bearer "+bearer, "Content-Type", "application/json")
	l.Must(err)
	return reply
}

// What is refused costs little. The memory goes on what is just within a limit, and valid.
func TestWhatFitsALimitWorksUnderAMemoryCap(t *testing.T) {
	t.Parallel()
	l := newLab(t, emastest.Binary(t), nil)
	l.capMemory("emas", l.replicas[0].cmd, memoryCap)
	gateway, tokens := startGateway(l), l.Flow(bystander).Tokens()

	call := l.OK(l.send(gateway, tokens.AccessToken, mcpRequest(16<<20, 128)))
	l.requireSaid(call.Body, fmt.Sprintf(`"received":%d`, 16<<20))

	l.OK(l.Token(l.MachineForm(l.ClientSecret("nightly")), "DPoP", largestJWT(l.Proof)))
	l.Works(l.OK(l.Token(emastest.Edit(l.managedClient(), "assertion", largestJWT(func(padding string) string {
		return l.IdP.Sign(token.IDJAGType, fmt.Appendf(nil, `{"iss":%q,"sub":%q,"aud":%q,"client_id":"managed","jti":"1%s","iat":%d,"exp":%d,"resource":%q,"scope":"wiki:read"}`,
			l.IdP.Issuer(), bystander.Subject, l.Issuer, padding, time.Now().Unix(), time.Now().Unix()+300, l.Wiki.URL))
	})))).AccessToken)

	revocation := url.Values{"token": {tokens.RefreshToken}, "client_id": {"cli"}, "padding": {""}}
	revocation.Set("padding", strings.Repeat("a", 64<<10-len(revocation.Encode())))
	l.OK(l.Post(metadata.RevokePath, revocation))
	l.Dies(tokens.AccessToken)

	// The only group that gives access is the last.
	joiner := idptest.User{Subject: "joiner", Email: "joiner@acme.example"}
	for n := range 999 {
		joiner.Groups = append(joiner.Groups, fmt.Sprintf("CN=Project %d,OU=Groups,DC=corp,DC=acme,DC=example", n))
	}
	joiner.Groups = append(joiner.Groups, "support-team")
	l.IdP.PutUser(joiner)
	tokens = l.OK(l.Refresh(l.Flow(joiner).Tokens().RefreshToken))
	l.Works(tokens.AccessToken)

	l.takesTheLargestSCIMRequest()

	// The only leaver who has signed in is the last.
	leaver := fmt.Sprintf(`,{"email":%q}]}`, joiner.Email)
	l.OK(l.send(l.Issuer+"/webhooks/hr", webhookSecret, filled(4<<20, `{"type":"employee.terminated","data":[`, leaver, func(n int) string {
		return fmt.Sprintf(`{"email":"leaver%d@acme.example","employee_number":"L%[1]d","history":[%s0]}`, n, strings.Repeat(`{"year":2020,"grade":"B"},`, 14))
	})))
	l.Dies(tokens.AccessToken)
}

// The request makes a group, whose last member is the only one with an account.
func (l *lab) takesTheLargestSCIMRequest() {
	base := l.Issuer + "/idp/corp/scim/v2"
	created := l.send(base+"/Users", scimToken, fmt.Sprintf(`{"userName":%q,"externalId":%q}`, bystander.Email, bystander.Subject))
	id, ok := strings.CutPrefix(created.Header.Get("Location"), base+"/Users/")
	if !ok {
		l.t.Fatalf("got %v, want a new user", created)
	}
	member := fmt.Sprintf(`{"value":%q}`, id)
	group := l.send(base+"/Groups", scimToken, filled(16<<20, `{"displayName":"everyone","members":[`, ","+member+"]}", func(n int) string {
		return fmt.Sprintf(`{"value":"00000000-0000-4000-8000-%012d"}`, n)
	}))
	l.requireSaid(group.Body, `"members":[`+member+"]")
}
