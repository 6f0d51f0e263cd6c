package server_test

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/need"
	"github.com/emas/emas/internal/sandbox"
	"github.com/emas/emas/metadata"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

func limited(limits *configv1.Limits) emastest.Options {
	return emastest.Options{Configure: func(cfg *configv1.Config) {
		cfg.Limits, cfg.TrustedProxies = limits, []string{"127.0.0.1"}
		cfg.Webhooks = []*configv1.Webhook{{Name: "hr", Type: "bearer", Secret: hrSecret}}
	}}
}

const hrSecret = "what the HR system sends as its token"

func reportLeaver(t *testing.T, e *emastest.Env, email string) *sandbox.Reply {
	body := fmt.Sprintf(`{"type":"employee.terminated","data":{"email":%q}}`, email)
	reply, err := sandbox.Do(t.Context(), http.MethodPost, e.Issuer+"/webhooks/hr", body, "Authorization", "Bearer "+hrSecret)
	e.Must(err)
	return reply
}

// hold starts a token request whose body never comes, and reports whether emas waits for it.
func hold(t *testing.T, e *emastest.Env, from string) (net.Conn, bool) {
	conn, err := net.Dial("tcp", e.Config.Listen)
	e.Must(err)
	t.Cleanup(func() { conn.Close() })
	fmt.Fprintf(conn, "POST /token HTTP/1.1\r\nHost: emas\r\nX-Forwarded-For: %s\r\nExpect: 100-continue\r\n"+
		"Content-Type: application/x-www-form-urlencoded\r\nContent-Length: 9\r\n\r\n", from)
	status, err := bufio.NewReader(conn).ReadString('\n')
	e.Must(err)
	return conn, strings.Contains(status, " 100 ")
}

func requireShed(t *testing.T, reply *sandbox.Reply) {
	t.Helper()
	if reply.Status != http.StatusServiceUnavailable || reply.Error != "temporarily_unavailable" || reply.Header.Get("Retry-After") == "" {
		t.Fatalf("got %v, want 503 with Retry-After", reply)
	}
}

func TestRevocationsGetThroughAnOverload(t *testing.T) {
	t.Parallel()
	e := emastest.Start(t, limited(&configv1.Limits{ConcurrentRequests: 16}))
	dana, sam, noor := e.Flow(emastest.Dana).Tokens(), e.Flow(emastest.Sam).Tokens(), e.Flow(emastest.Noor, "resource", e.Wiki.URL).Tokens()
	spared := e.Flow(emastest.Dana).Tokens()
	var held []net.Conn
	fill := func(from func(int) string) {
		for i := range 40 {
			if conn, waits := hold(t, e, from(i)); waits {
				held = append(held, conn)
			}
		}
	}
	fill(func(int) string { return "192.0.2.1" })
	if len(held) != 8 {
		t.Fatalf("one address holds %d of 16 places", len(held))
	}
	fill(func(i int) string { return fmt.Sprint("198.51.100.", i) })
	requireShed(t, e.Refresh(spared.RefreshToken))

	e.OK(get(t, e.Config.Listen, "/readyz"))
	e.OK(e.Post(metadata.RevokePath, url.Values{"token": {dana.RefreshToken}, "client_id": {"cli"}}))
	e.OK(reportLeaver(t, e, emastest.Sam.Email))
	e.Revoke(emastest.Noor)
	for _, dead := range []*sandbox.Reply{dana, sam, noor} {
		e.Dies(dead.AccessToken)
	}
	watch(t, e) // a guard can still join

	for _, conn := range held {
		conn.Close()
	}
	need.Eventually(t, "there is room again", func() bool { return e.Refresh(spared.RefreshToken).Status == http.StatusOK })
}

func TestStalledUploadsKeepNoLeaverOut(t *testing.T) {
	t.Parallel()
	e := emastest.Start(t, limited(&configv1.Limits{ConcurrentRequests: 256}))
	for range 8 {
		conn, err := net.Dial("tcp", e.Config.Listen)
		e.Must(err)
		t.Cleanup(func() { conn.Close() })
		fmt.Fprintf(conn, "POST /webhooks/hr HTTP/1.1\r\nHost: emas\r\nAuthorization: Bearer %s\r\nExpect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\n", hrSecret)
		_, err = bufio.NewReader(conn).ReadString('\n')
		e.Must(err)
	}
	e.OK(reportLeaver(t, e, emastest.Sam.Email))
}

func TestRequestsPerAddress(t *testing.T) {
	t.Parallel()
	e := emastest.Start(t, limited(&configv1.Limits{RequestsPerAddress: 1}))
	form := e.MachineForm(e.ClientSecret("nightly"))
	reply, served := e.OK(e.Token(form, "X-Forwarded-For", "192.0.2.1")), 0
	for ; reply.Status == http.StatusOK && served < 1000; served++ {
		reply = e.Token(form, "X-Forwarded-For", "192.0.2.1")
	}
	if requireShed(t, reply); served < 10 {
		t.Errorf("only %d requests were served", served)
	}
	e.OK(e.Token(form, "X-Forwarded-For", "192.0.2.2"))
	e.OK(e.Post(metadata.RevokePath, url.Values{"token": {"any"}, "client_id": {"cli"}}, "X-Forwarded-For", "192.0.2.1"))
}
