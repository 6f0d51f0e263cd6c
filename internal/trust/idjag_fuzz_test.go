package trust

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/emas/emas/idp/idptest"
	"github.com/emas/emas/internal/safehttp"
	"github.com/emas/emas/internal/token"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

// Whatever a trusted issuer signs, it passes only as a person's fresh assertion
// for emas, and says what another decoder reads in it.
func FuzzIDJAGClaims(f *testing.F) {
	provider, err := idptest.Start(idptest.Options{})
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(provider.Close)
	const audience = "https://auth.example"
	cfg := provider.Config("corp")
	cfg.AcceptIdJag = true
	v := New(&configv1.Config{Issuer: audience, IdentityProviders: []*configv1.IdentityProvider{cfg}}, safehttp.NewInternal(safehttp.Options{}))

	const good = `{"iss":"ISSUER","aud":"` + audience + `","sub":"dana","client_id":"app","jti":"1","iat":NOW,"exp":SOON,"resource":["a"],"scope":"read"}`
	f.Add(good)
	for _, edit := range [][2]string{
		{"ISSUER", "ISSUER/"}, {`"` + audience + `"`, `["` + audience + `","b"]`}, {"dana", "app"}, {`"sub"`, `"Sub"`}, {`"jti"`, `"sub":"sam","jti"`},
		{"SOON", "1e300"}, {"SOON", "1"}, {"SOON", "null"}, {"NOW", "null"}, {"NOW", "1e300"}, {`"jti"`, `"nbf":1e19,"jti"`},
		{`["a"]`, `"a"`}, {`["a"]`, "[1]"}, {`"jti"`, `"cnf":{},"jti"`}, {`"jti"`, `"cnf":{"jkt":"k"},"jti"`}, {`"jti"`, `"sub_profile":"ai_agent","jti"`},
	} {
		f.Add(strings.Replace(good, edit[0], edit[1], 1))
	}
	f.Fuzz(func(t *testing.T, template string) {
		now := time.Now().Unix()
		payload := strings.NewReplacer("ISSUER", provider.Issuer(), "NOW", fmt.Sprint(now), "SOON", fmt.Sprint(now+300)).Replace(template)
		a, err := v.IDJAG(t.Context(), provider.Sign(token.IDJAGType, []byte(payload)))
		if err != nil {
			if template == good || errors.Is(err, ErrUnavailable) {
				t.Errorf("%s: %v", payload, err)
			}
			return
		}
		var claims map[string]json.RawMessage
		if err := json.Unmarshal([]byte(payload), &claims); err != nil {
			t.Fatalf("%s passed: %v", payload, err)
		}
		text := func(name string) (s string) {
			_ = json.Unmarshal(claims[name], &s) // or it is no string
			return s
		}
		texts := func(name string) (list []string) {
			if json.Unmarshal(claims[name], &list) != nil && claims[name] != nil {
				return []string{text(name)}
			}
			return list
		}
		ahead := func(name string) (seconds float64) {
			_ = json.Unmarshal(claims[name], &seconds) // or it is long ago
			return seconds - float64(now)
		}
		for what, holds := range map[string]bool{
			"issuer":   text("iss") == provider.Issuer() && a.From.IdP == "corp",
			"audience": slices.Equal(texts("aud"), []string{audience}),
			"person":   a.Subject == text("sub") && a.Subject != "" && a.Subject != a.ClientID && (text("sub_profile") == "" || strings.Contains(text("sub_profile"), "user")),
			"request":  a.ClientID == text("client_id") && a.Scope == text("scope") && slices.Equal(a.Resources, texts("resource")),
			"id":       a.ID == text("jti") && a.ID != "",
			"expiry":   ahead("exp") > -120 && ahead("exp") < 3720,
			"start":    a.IssuedAt != nil && ahead("iat") < 120 && ahead("nbf") < 120,
			"key":      claims["cnf"] == nil || string(claims["cnf"]) == "null" || a.Key != nil && a.Key.Thumbprint != "",
		} {
			if !holds {
				t.Errorf("%s passed with the wrong %s", payload, what)
			}
		}
	})
}
