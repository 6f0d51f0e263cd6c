package hooks

import (
	"testing"

	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

// A provider can sign out only its own people.
func FuzzLogoutSubject(f *testing.F) {
	f.Add(`{"sub_id":{"format":"email","email":"dana@acme.example"}}`)
	f.Add(`{"sub_id":{"format":"iss_sub","iss":"https://idp.example","sub":"dana"}}`)
	f.Add(`{"sub_id":{"format":"opaque","id":"\u0000"}}`)
	l := &logout{provider: &configv1.IdentityProvider{Name: "corp"}, issuers: []string{"https://idp.example"}}
	f.Fuzz(func(t *testing.T, body string) {
		if who, err := l.subject([]byte(body)); err == nil && (who.Provider != "corp" || who.Person == "" && len(who.Emails) != 1) {
			t.Errorf("%q names %#v", body, who)
		}
	})
}
