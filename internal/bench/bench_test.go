package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/go-jose/go-jose/v4"
)

// A benchmark that counted wrong answers would reward a server for giving them.
func TestAWrongAnswerEndsTheRun(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		header, field string // removed from each request before the floor sees it
		otherKey      bool
		want          string
	}{
		"a right answer": {want: "<nil>"},
		"a refusal":      {header: "Authorization", want: "HTTP 401"},
		"no scope":       {field: "scope", want: "not a bearer token"},
		"no audience":    {field: "resource", want: "wanted a live token"},
		"a forgery":      {otherKey: true, want: jose.ErrCryptoFailure.Error()},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			web := httptest.NewUnstartedServer(nil)
			s := &server{company: smallCompany, dir: t.TempDir(), addr: web.Listener.Addr().String()}
			file, err := writeRoster(s)
			must(t, err)
			handler, err := newFloor(file)
			must(t, err)
			s.keys.Keys = []jose.JSONWebKey{{Key: handler.key.Public(), KeyID: floorName}}
			if c.otherKey {
				handler.key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
				must(t, err)
			}
			web.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				_ = r.ParseForm()
				r.Header.Del(c.header)
				r.PostForm.Del(c.field)
				handler.ServeHTTP(w, r)
			})
			web.Start()
			defer web.Close()

			w, err := prepareCredentials(t.Context(), s)
			must(t, err)
			if got := fmt.Sprint(setUp(t.Context(), s, verifyEvery, w.exchange)); !strings.Contains(got, c.want) {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestReportComparesRoundByRound(t *testing.T) {
	t.Parallel()
	var out strings.Builder
	report(&out, options{}, []result{{
		scenario{name: "work", entrants: []entrant{emasOnBolt, peer}, targets: []target{timesPeerRate(3.5), cpuAtMost(1.5, peerName)}},
		[]figures{
			{10, 0, []round{{rate: 300, cpu: 5, memory: 60}, {rate: 400, cpu: 5, memory: 60}, {rate: 900, cpu: 5, memory: 60}}},
			{40, 0, []round{{rate: 100, cpu: 4, memory: 100}, {rate: 100, cpu: 4, memory: 100}, {rate: 300, cpu: 4, memory: 100}}},
		},
	}})
	for _, row := range []string{
		"| work | emas, bbolt | 400 |",
		"| requests/s | oidc-provider | 3.00× | 3.00 to 4.00 | ≥ 3.5×: **missed** |",
		"| CPU a request | oidc-provider | 1.25× | 1.25 to 1.25 | ≤ 1.5×: met |",
		"| RSS idle | oidc-provider | 0.25× | 0.25 to 0.25 | ≤ 0.5×: met |",
		"| RSS under load | oidc-provider | 0.60× | 0.60 to 0.60 | ≤ 0.5×: **missed** |",
	} {
		if !strings.Contains(out.String(), row) {
			t.Errorf("no %s in\n%s", row, &out)
		}
	}
}
