package emastest

import (
	"crypto/rand"
	"fmt"
	"os/exec"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/emas/emas/internal/need"
	"github.com/emas/emas/metadata"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

// StartWithOIDCProvider is [Start] with npm's oidc-provider as "corp", in place
// of the sample identity provider. It signs every browser in as Dana.
func StartWithOIDCProvider(t testing.TB, o Options) *Env {
	t.Helper()
	addr := need.Addr(t)
	corp := &configv1.IdentityProvider{Name: "corp", Issuer: "http://" + addr, ClientId: "emas", ClientSecret: rand.Text()}
	configure := o.Configure
	o.Configure = func(cfg *configv1.Config) {
		cfg.IdentityProviders = []*configv1.IdentityProvider{corp}
		if configure != nil {
			configure(cfg)
		}
	}
	e := Start(t, o)
	groups, err := json.Marshal(Dana.Groups)
	e.Must(err)
	StartLogged(t, Node(t, "idp.mjs", fmt.Sprintf(`{"issuer": %q,
		"client": {"client_id": %q, "client_secret": %q, "redirect_uris": [%q]},
		"account": {"sub": %q, "email": %q, "name": %q, "groups": %s}}`,
		corp.Issuer, corp.ClientId, corp.ClientSecret, metadata.CallbackURL(e.Issuer, corp.Name), Dana.Subject, Dana.Email, Dana.Name, groups)))
	need.Listening(t, addr)
	return e
}

// StartLogged starts a process until the test ends, with its standard error in the test's log.
func StartLogged(t testing.TB, cmd *exec.Cmd) {
	t.Helper()
	cmd.Stderr = t.Output()
	need.Start(t, cmd)
}
