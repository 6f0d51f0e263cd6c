package enforce

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/emas/emas/internal/need"
	"github.com/emas/emas/internal/token"
	feedv1 "github.com/emas/emas/proto/emas/feed/v1"
)

func TestNothingIsJudgedBeforeTheWholeSnapshot(t *testing.T) {
	f := startFixture(t, newIssuer(t, ""), patient, reached)
	f.post("", callTool("search")).want(503).wantHeader("Retry-After", "2").wantHeader("WWW-Authenticate", "")
	part := revokeDana()
	part.Rules, part.More, part.Receipts = f.rules, true, []string{"early"}
	f.messages <- part
	need.Eventually(t, "the first part arrives", func() bool { return f.guard.cutoffs.Revoked(&token.Claims{Subject: "usr_dana"}) })
	f.post(f.token("read", asSam), callTool("search")).want(503)
	if f.hasConfirmed("early") {
		t.Error("a receipt was confirmed before its message was in force")
	}
	f.send(&feedv1.WatchResponse{})
	f.post(f.token("read", asSam), callTool("search")).want(200)
	f.post(f.token("read"), callTool("search")).want(401, "revoked")
	if !f.hasConfirmed("early") {
		t.Error("the first part's receipt was lost")
	}
}

func TestACutoffOutlivesASnapshotThatLacksIt(t *testing.T) {
	f := setUp(t, "", reached)
	f.send(revokeDana())
	f.messages <- nil
	f.logged("the feed is down")
	f.post(f.token("read", asSam), callTool("search")).want(200)
	f.sendRules()
	f.post(f.token("read"), callTool("search")).want(401, "revoked")
	f.post(f.token("read", func(c *token.Claims) { c.Epoch = 1 }), callTool("search")).want(200)
}

func TestAStalledFeedIsOpenedAgain(t *testing.T) {
	hasty := patient
	hasty.stall = 20 * time.Millisecond
	f := startFixture(t, newIssuer(t, ""), hasty, reached)
	f.logged("stalled")
	need.Eventually(t, "the guard reconnects", func() bool {
		f.mu.Lock()
		defer f.mu.Unlock()
		return f.watches > 1
	})
}

func TestConfirmIsRetried(t *testing.T) {
	i := newIssuer(t, "")
	i.confirmFails = 2
	startFixture(t, i, patient, reached).sendRules()
	if i.confirmFails != 0 {
		t.Error("the receipt was confirmed without a retry")
	}
}

func TestReadySaysWhatIsWrong(t *testing.T) {
	i := newIssuer(t, "")
	g := must(New(Config{Issuer: i.url, ClientID: "srv_tickets", ClientSecret: "wrong", Logger: slog.New(slog.DiscardHandler)}))
	defer g.Close()
	if err := g.Ready(t.Context()); !errors.Is(err, ErrRejected) || !strings.Contains(err.Error(), "refused its credential") {
		t.Errorf("with a wrong secret: %v", err)
	}

	f := startFixture(t, i, patient, reached)
	i.rules.Issuer = "https://other.example"
	i.messages <- &feedv1.WatchResponse{Rules: i.rules}
	if err := f.guard.Ready(t.Context()); !errors.Is(err, ErrRejected) || !strings.Contains(err.Error(), "https://other.example") {
		t.Errorf("with another issuer: %v", err)
	}
	f.post(f.token("read"), callTool("search")).want(503)
}

// stream sends one event and waits. Then, as a careless server might, it sends another.
func stream(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprint(w, "data: first\n")
	w.(http.Flusher).Flush()
	<-r.Context().Done()
	fmt.Fprint(w, "data: late\n")
}

// listen opens a stream, and returns a function that waits for its end.
func (f *fixture) listen(accessToken, body string) (wantEnd func()) {
	f.t.Helper()
	response := f.open(http.MethodPost, accessToken, body) //nolint:bodyclose // the test's context closes it
	events := bufio.NewReader(response.Body)
	if line, err := events.ReadString('\n'); line != "data: first\n" {
		f.t.Fatalf("the stream began with %q, %v", line, err)
	}
	return func() {
		f.t.Helper()
		if rest, _ := io.ReadAll(events); len(rest) > 0 {
			f.t.Errorf("the stream went on with %q", rest)
		}
	}
}

func TestRevocationClosesOnlyThatPersonsStream(t *testing.T) {
	f := setUp(t, "", stream)
	wantEnd := f.listen(f.token("read"), callTool("search"))
	f.listen(f.token("read", asSam), callTool("search"))
	f.send(revokeDana())
	for _, c := range f.guard.open.list() {
		if _, ended := c.reply.outcome(); (ended != nil) != (c.claims.Subject == "usr_dana") {
			t.Errorf("when the receipt was confirmed, %s's stream had ended: %v", c.claims.Subject, ended != nil)
		}
	}
	wantEnd()
	f.logged(`"outcome":"ended"`)
}

func TestANarrowerPolicyClosesASubscription(t *testing.T) {
	f := setUp(t, "", stream)
	wantEnd := f.listen(f.token("read"), request("subscriptions/listen", `"notifications":{"resourceSubscriptions":["file:///docs/a"]}`))
	f.rules.Policy.Servers[0].Scopes[0].Resources = nil
	f.sendRules()
	wantEnd()
}

func TestExpiryAndSilenceCloseStreams(t *testing.T) {
	t.Parallel()
	watchful := patient
	watchful.sweep = 5 * time.Millisecond
	f := startFixture(t, newIssuer(t, ""), watchful, stream)
	f.sendRules()
	wantLongEnd := f.listen(f.token("read"), callTool("search"))
	brief := f.token("read", func(c *token.Claims) { c.Expires = time.Now().Unix() + 3 })
	wantCallEnd := f.listen(brief, callTool("search"))
	f.listen(brief, `{"jsonrpc":"2.0","id":1,"method":"subscriptions/listen","params":{"notifications":{}}}`)()
	if lines := f.logged("the token has expired"); len(lines) != 1 || len(f.guard.open.list()) != 2 {
		t.Errorf("expiry should end the listening stream and spare the call: %q", lines)
	}

	f.guard.update(func(s *state) { s.until = time.Now() })
	wantLongEnd()
	wantCallEnd()
	f.post(f.token("read"), callTool("search")).want(503)
	f.send(&feedv1.WatchResponse{})
	f.listen(f.token("read"), callTool("search"))
}

func TestAHeartbeatRunsOut(t *testing.T) {
	brief := patient
	brief.silence = 10 * time.Millisecond
	f := startFixture(t, newIssuer(t, ""), brief, reached)
	f.sendRules()
	need.Eventually(t, "the guard gives up, although parts keep coming", func() bool {
		f.messages <- &feedv1.WatchResponse{More: true}
		return f.post(f.token("read"), callTool("search")).status == 503
	})
}

func TestACallCutOffBeforeItsReplyIsNotToBeRepeated(t *testing.T) {
	working := make(chan struct{})
	f := setUp(t, "", func(w http.ResponseWriter, r *http.Request) {
		close(working)
		<-r.Context().Done()
		reached(w, r)
	})
	answers := make(chan answer)
	go func() { answers <- f.post(f.token("read"), callTool("search")) }()
	<-working
	f.send(revokeDana())
	(<-answers).want(409, "may have taken effect", "revoked").wantHeader("WWW-Authenticate", "")
}

func TestRevocationFreesAWriteToACallerWhoDoesNotRead(t *testing.T) {
	f := setUp(t, "", func(w http.ResponseWriter, _ *http.Request) {
		for err := error(nil); err == nil; {
			_, err = io.WriteString(w, strings.Repeat(" ", 1<<16))
		}
	})
	defer f.open(http.MethodPost, f.token("read"), callTool("search")).Body.Close()
	f.send(revokeDana())
	f.logged(`"outcome":"ended"`)
}

func TestATokenRevokedWhileItsBodyArrivesIsRefused(t *testing.T) {
	f := setUp(t, "", reached)
	body, slowly := io.Pipe()
	r := must(http.NewRequestWithContext(t.Context(), http.MethodPost, f.url, body))
	r.Header = http.Header{"Authorization": {"Bearer " + f.token("read")}, "Content-Type": {"application/json"}, "Expect": {"100-continue"}}
	go func() {
		fmt.Fprint(slowly, " ") // taken once the guard, having accepted the token, asks for the body
		f.send(revokeDana())
		fmt.Fprint(slowly, callTool("search"))
		slowly.Close()
	}()
	response, err := (&http.Transport{ExpectContinueTimeout: time.Minute, DisableKeepAlives: true}).RoundTrip(r)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	answer{t: t, status: response.StatusCode}.want(401)
}
