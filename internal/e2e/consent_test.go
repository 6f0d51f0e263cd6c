package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/emas/emas/internal/emastest"
)

func TestConsentInChromium(t *testing.T) {
	t.Parallel()
	const hostileName = `</bdi><img id=planted src=x onerror=alert(1)><script>alert("2")</script>`
	e, b := emastest.Start(t, emastest.Options{}), startChromium(t)
	e.Web.Publish(e.AgentID, fmt.Sprintf(`{"client_id": %q, "client_name": %q,
		"redirect_uris": ["http://127.0.0.1/callback"], "token_endpoint_auth_method": "none"}`, e.AgentID, hostileName))
	client := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "back at the client") }))
	defer client.Close()
	flow := e.Flow(emastest.Dana, "client_id", e.AgentID, "redirect_uri", client.URL+"/callback")
	answer := func(button string) url.Values {
		t.Helper()
		b.press(button)
		b.shows("back at the client")
		b.requireNoComplaints()
		back := b.location()
		if query := back.Query(); back.Path != "/callback" || query.Get("state") != flow.Params.Get("state") || query.Get("iss") != e.Issuer {
			t.Fatalf("%s led to %s", button, back)
		}
		return back.Query()
	}

	b.open(flow.URL())
	b.complaints() // the sample provider's page is not under test
	b.press("user-" + emastest.Dana.Subject)
	b.shows("Allow "+hostileName+" to use tickets?", "Read tickets", emastest.Dana.Email)
	if inTab(b, chromedp.Evaluate[bool](`document.querySelector("img, script") !== null`)) {
		t.Error("the client's name became markup")
	}
	b.requireNoComplaints()

	// Had it become markup, it would not have run.
	ran := inTab(b, chromedp.Evaluate[bool](`
		document.body.append(Object.assign(document.createElement("script"), {text: "window.ran = true"}));
		window.ran === true`))
	if complaints := strings.Join(b.complaints(), "\n"); ran || !strings.Contains(complaints, "Content Security Policy") {
		t.Errorf("an inline script got ran=%v, and the console says %q", ran, complaints)
	}

	if denied := answer("deny"); denied.Get("error") != "access_denied" || denied.Has("code") {
		t.Errorf("denying sent back %v", denied)
	}
	b.open(flow.URL())
	e.Works(e.OK(e.Token(flow.Redemption(answer("allow").Get("code")))).AccessToken)
}
