package e2e

import (
	"flag"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"golang.org/x/oauth2"
	"google.golang.org/protobuf/proto"

	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/metadata"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

var screenshots = flag.String("screenshots", "", "the `folder` in which TestPages saves a picture of each page")

var screens = []struct {
	name, scheme  string
	width, height int64
}{
	{"light", "light", 900, 800},
	{"dark", "dark", 900, 800},
	{"phone", "light", 340, 720},
}

func TestPages(t *testing.T) {
	t.Parallel()
	b := startChromium(t)
	e := emastest.Start(t, emastest.Options{Configure: func(cfg *configv1.Config) {
		corp := cfg.IdentityProviders[0]
		partners := proto.CloneOf(corp)
		corp.Title, corp.Domains = "Acme employees", []string{"acme.example"}
		partners.Name, partners.Title = "partners", "Partners and contractors"
		cfg.IdentityProviders = append(cfg.IdentityProviders, partners)
	}})
	e.EditPolicy(func(p *policyv1.Policy) { p.Servers[0].Title = "Tickets" })
	request := func(pairs ...string) string {
		return e.Flow(emastest.Dana, append([]string{"client_id", e.AgentID}, pairs...)...).URL()
	}
	check := func(name string, status, want int, texts ...string) {
		t.Helper()
		if b.shows(texts...); status != want {
			t.Errorf("%s: got HTTP %d, want %d", name, status, want)
		}
		b.checkLayout(name)
		b.requireNoComplaints()
	}

	check("providers-me", b.open(e.Issuer), http.StatusOK, "Sign in to see your MCP access")
	check("unlisted-client", b.open(request("client_id", e.Web.URL+"/oauth/some-other-client/metadata.json")), http.StatusBadRequest, "some-other-client")
	e.IdP.SetOutage(true)
	check("outage", b.open(request("idp", "partners")), http.StatusServiceUnavailable, "Try again", "it-help@acme.example")
	e.IdP.SetOutage(false)
	check("providers-unknown-domain", b.open(request("login_hint", "dana@elsewhere.example")), http.StatusOK, "not known here")
	check("providers", b.open(request("scope", "tickets:write")), http.StatusOK, "Work email", "Partners and contractors")

	e.IdP.SignInAs(emastest.Dana.Subject)
	check("consent-loopback", b.press("idp-corp"), http.StatusOK, "Sample Agent", "Create and edit tickets", "program on this computer")
	check("consent-https", b.open(request("redirect_uri", "https://agent.example/callback")), http.StatusOK, "Read tickets", "agent.example")
	check("consent-withheld", b.open(request("scope", "tickets:write tickets:admin")), http.StatusOK, "Not included", "Delete tickets")

	e.Flow(emastest.Dana, "client_id", e.AgentID, "idp", "corp").Tokens()
	check("consent-remembered", b.open(request()), http.StatusOK, "Reconnect")
	inTab(b, chromedp.Click(chromedp.CSS("summary")))
	b.shows("Read tickets")
	b.checkLayout("consent-remembered-open")

	editClient(e, "cli", func(c *policyv1.Client) { c.GrantTypes = []string{"device_code"} })
	terminal := oauth2.Config{ClientID: "cli", Endpoint: oauth2.Endpoint{DeviceAuthURL: e.Issuer + metadata.DevicePath}}
	device, err := terminal.DeviceAuth(t.Context(), oauth2.SetAuthURLParam("resource", e.Tickets.URL))
	e.Must(err)
	check("device", b.open(device.VerificationURI), http.StatusOK, "The code that your terminal shows")
	inTab(b, chromedp.SendKeys(chromedp.ID("code"), device.UserCode))
	check("consent-device", b.press("continue"), http.StatusOK, device.UserCode, "only if that terminal is yours")

	e.IdP.SignInAs(emastest.Noor.Subject)
	check("no-access", b.open(request("idp", "corp", "prompt", "login")), http.StatusForbidden, "You don’t have access", emastest.Noor.Email)

	b.open(e.Issuer + "/me?prompt=login")
	b.press("idp-corp")
	b.shows("Servers you can use")
}

// checkLayout requires the page to fit each screen, and to follow its colour scheme.
func (b *tab) checkLayout(name string) {
	b.t.Helper()
	backgrounds := map[string]string{}
	for _, screen := range screens {
		inTab(b, chromedp.EmulateViewport(screen.width, screen.height))
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: screen.scheme}},
		})
		if err != nil {
			b.t.Fatal(err)
		}
		b.requireAccessible(name + ", " + screen.name)
		if width := inTab(b, chromedp.Evaluate[int64]("document.documentElement.scrollWidth")); width > screen.width {
			b.t.Errorf("%s is %d pixels wide on a screen of %d", name, width, screen.width)
		}
		backgrounds[screen.scheme] = inTab(b, chromedp.Evaluate[string]("getComputedStyle(document.body).backgroundColor"))
		if *screenshots != "" {
			b.saveScreenshot(filepath.Join(*screenshots, name+"-"+screen.name+".png"))
		}
	}
	if backgrounds["light"] == backgrounds["dark"] {
		b.t.Errorf("%s has the background %s in both schemes", name, backgrounds["dark"])
	}
}

func (b *tab) saveScreenshot(file string) {
	b.t.Helper()
	err := os.MkdirAll(filepath.Dir(file), 0o755)
	if err == nil {
		err = os.WriteFile(file, inTab(b, chromedp.FullScreenshot(100)), 0o644)
	}
	if err != nil {
		b.t.Fatal(err)
	}
}
