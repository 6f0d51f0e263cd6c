package e2e

import (
	"context"
	"fmt"
	"iter"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/emas/emas/internal/need"
)

// A tab is a real Chromium with a profile of its own. Its methods fail the test on any error.
type tab struct {
	t       *testing.T
	ctx     context.Context
	console func() (chromedp.ConsoleMessage, error, bool)
}

func startChromium(t *testing.T) *tab {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(need.Program(t, "chromium", "chromium-browser", "google-chrome")),
		chromedp.StartTimeout(time.Minute),
		chromedp.DisableGPU,
		chromedp.Flag("no-sandbox", os.Getuid() == 0),
		// With the defaults' disable-background-networking, these keep it on loopback.
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-domain-reliability", true),
		chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"),
	)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), 3*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	next, stop := iter.Pull2(chromedp.Console(ctx))
	t.Cleanup(stop)
	return &tab{t, ctx, next}
}

func inTab[Result any](b *tab, action chromedp.Action[Result]) Result {
	b.t.Helper()
	result, err := chromedp.Run(b.ctx, action)
	if err != nil {
		b.t.Fatal(err)
	}
	return result
}

func (b *tab) load(action chromedp.Action[chromedp.Void]) (status int) {
	b.t.Helper()
	response, err := chromedp.RunResponse(b.ctx, action)
	if err != nil {
		b.t.Fatal(err)
	}
	return int(response.Status)
}

// open goes to an address, and returns the status of the page that it ends on.
func (b *tab) open(address string) int {
	b.t.Helper()
	return b.load(chromedp.Navigate(address))
}

// press clicks the element with that id, and returns the status of the page that follows.
func (b *tab) press(id string) int {
	b.t.Helper()
	return b.load(chromedp.Click(chromedp.ID(id)))
}

func (b *tab) location() *url.URL {
	b.t.Helper()
	location, err := url.Parse(inTab(b, chromedp.Location()))
	if err != nil {
		b.t.Fatal(err)
	}
	return location
}

// shows requires each text to be visible on the page.
func (b *tab) shows(texts ...string) {
	b.t.Helper()
	visible := inTab(b, chromedp.Evaluate[string]("document.body.innerText"))
	for _, text := range texts {
		if !strings.Contains(visible, text) {
			b.t.Fatalf("the page does not show %q:\n%s", text, visible)
		}
	}
}

// complaints returns what the console has said since it was last asked, which
// includes violations of the content security policy.
func (b *tab) complaints() (messages []string) {
	b.t.Helper()
	const marker = "end of the complaints"
	inTab(b, chromedp.Evaluate[bool](fmt.Sprintf("console.log(%q), true", marker)))
	page := b.location().String()
	for {
		message, err, _ := b.console()
		switch {
		case err != nil:
			b.t.Fatal(err)
		case message.Text == marker:
			return messages
		case message.Source == "network" && message.URL == page: // a refusal's own status
		default:
			messages = append(messages, message.String()+" at "+message.URL)
		}
	}
}

func (b *tab) requireNoComplaints() {
	b.t.Helper()
	for _, complaint := range b.complaints() {
		b.t.Error("the console says " + complaint)
	}
}
