package trust

import (
	"regexp"
	"testing"

	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

func FuzzEmailInDomains(f *testing.F) {
	for _, email := range []string{"dana@Kiosk.example", "dana@\u212aiosk.example", "dana@evil.example@kiosk.example", "kiosk.example", "a b@kiosk.example"} {
		f.Add(email)
	}
	inDomain := regexp.MustCompile(`^[!-?A-~]*@[Kk][Ii][Oo][Ss][Kk](?i)\.example$`)
	f.Fuzz(func(t *testing.T, email string) {
		a := &IDJAG{From: &Asserter{Limits: &configv1.AssertionIssuer{Domains: []string{"kiosk.example"}}}}
		if a.Email = email; a.inDomains() != inDomain.MatchString(email) {
			t.Errorf("%q gives %v", email, a.inDomains())
		}
	})
}
