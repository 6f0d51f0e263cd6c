package e2e

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/sandbox"
	"github.com/emas/emas/metadata"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

func reportPercentiles(b *testing.B, name string, samples []time.Duration) {
	slices.Sort(samples)
	for _, p := range []int{50, 99} {
		b.ReportMetric(samples[(len(samples)*p+99)/100-1].Seconds()*1000, fmt.Sprintf("%s-p%d-ms", name, p))
	}
}

// keepRefreshing has that many people refresh at the replicas, as fast as they
// can, until the benchmark ends. It returns a count of their tokens.
func (c company) keepRefreshing(b *testing.B, people int, replicas []*sandbox.Replica) *atomic.Int64 {
	var issued atomic.Int64
	var clients sync.WaitGroup
	b.Cleanup(clients.Wait)
	for n := range people {
		reply := c.Flow(c.hire()).Tokens()
		clients.Go(func() {
			for err := error(nil); ; issued.Add(1) {
				reply, err = sandbox.PostForm(b.Context(), replicas[n%len(replicas)].URL+metadata.TokenPath, emastest.RefreshForm(reply.RefreshToken))
				if b.Context().Err() != nil {
					return
				} else if err != nil || reply.Status != http.StatusOK {
					b.Errorf("a refresh got %v, %v", reply, err)
					return
				}
			}
		})
	}
	return &issued
}

// BenchmarkWebhookToRefusal times from sending a signed webhook until the last
// of 100 guards, on 3 replicas, has answered 401. Use -benchtime 300x.
func BenchmarkWebhookToRefusal(b *testing.B) {
	for _, refreshing := range []int{0, 32} {
		b.Run(fmt.Sprint(refreshing, " refreshing"), func(b *testing.B) { webhookToRefusal(b, refreshing) })
	}
}

func webhookToRefusal(b *testing.B, refreshing int) {
	c := startCompany(b, emastest.Options{Redis: true})
	replicas := []*sandbox.Replica{c.Replica, c.NewReplica(), c.NewReplica()}
	guards := make([]http.Handler, 100)
	for i := range guards {
		guards[i] = c.guardAt(replicas[i%3].URL, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusAccepted)
		})).Config.Handler
	}
	// Guards are asked without a socket, or asking would take longer than what is measured.
	ask := func(guard http.Handler, token string) int {
		request, _ := http.NewRequest(http.MethodPost, c.Tickets.URL, strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"ping"}`))
		request.Header.Set("Content-Type", "application/json")
		request.Header.Set("Authorization", "Bearer "+token)
		response := httptest.NewRecorder()
		guard.ServeHTTP(response, request)
		return response.Code
	}
	issued := c.keepRefreshing(b, refreshing, replicas)
	var refused, confirmed []time.Duration
	for b.Loop() {
		u := c.hire()
		token := c.Flow(u).Tokens().AccessToken
		for _, g := range guards {
			if status := ask(g, token); status != http.StatusAccepted {
				b.Fatalf("before the webhook a guard answered %d", status)
			}
		}
		body, answered := hrBody("terminated", time.Now(), byEmail(u)), make(chan *sandbox.Reply, 1)
		header, to := c.standardHeaders(hrSecret, rand.Text(), time.Now(), body), replicas[len(refused)%3]
		start := time.Now()
		go func() {
			reply, _ := sandbox.Do(b.Context(), http.MethodPost, to.URL+"/webhooks/hr", body, header...) // with no reply, no guard refuses
			answered <- reply
		}()
		for _, g := range guards {
			for ask(g, token) != http.StatusUnauthorized {
				if time.Sleep(200 * time.Microsecond); time.Since(start) > 10*time.Second {
					b.Fatal("a guard did not refuse")
				}
			}
		}
		refused = append(refused, time.Since(start))

		r, last := c.receipt(c.field(c.OK(<-answered), "receipt"), (*adminv1.Receipt).GetFinal), time.Duration(0)
		for _, g := range r.Servers[0].Guards {
			last = max(last, g.Confirmed.AsTime().Sub(start))
		}
		if confirmed = append(confirmed, last); len(r.Servers[0].Guards) <= len(guards) {
			b.Fatalf("the receipt has only %d guards", len(r.Servers[0].Guards))
		}
	}
	b.ReportMetric(0, "ns/op") // most of it is signing in
	b.ReportMetric(float64(issued.Load())/b.Elapsed().Seconds(), "tokens/s")
	reportPercentiles(b, "refused", refused)
	reportPercentiles(b, "confirmed", confirmed)
}
