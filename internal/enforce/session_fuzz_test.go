package enforce

import (
	"net/http"
	"testing"

	"github.com/emas/emas/internal/mcpwire"
	"github.com/emas/emas/internal/token"
)

// A session id comes back as the server's own, but only unchanged and from the caller that was given it.
func FuzzSessionID(f *testing.F) {
	f.Add("a.b.", "usr_sam", "cli", "a.b.")
	f.Add("1", "usr_dana", "ide", ".")
	f.Add(".", "usr_danac", "li", "1.AAAAAAAAAAAAAAAAAAAAAA")
	key, owner := newSessionKey(secret), &token.Claims{Subject: "usr_dana", ClientID: "cli"}
	f.Fuzz(func(t *testing.T, id, subject, client, other string) {
		if id == "" || other == "" {
			t.Skip()
		}
		reply := http.Header{mcpwire.SessionHeader: {id}}
		key.wrap(reply, owner)
		sealed := reply.Get(mcpwire.SessionHeader)
		for _, c := range []struct {
			key    sessionKey
			caller *token.Claims
			sent   string
			want   bool
		}{
			{key, owner, sealed, true},
			{key, &token.Claims{Subject: subject, ClientID: client}, sealed, subject == owner.Subject && client == owner.ClientID},
			{newSessionKey(other + secret), owner, sealed, false},
			{key, owner, other, false},
			{key, owner, other + sealed, false},
			{key, owner, sealed + other, false},
		} {
			h := http.Header{mcpwire.SessionHeader: {c.sent, other}}
			refused := c.key.unwrap(h, c.caller)
			if passed := h[mcpwire.SessionHeader]; (refused == nil) != c.want || c.want && (len(passed) != 1 || passed[0] != id) {
				t.Errorf("%q from %q through %q gives %q, %v", c.sent, c.caller.Subject, c.caller.ClientID, passed, refused)
			}
		}
	})
}
