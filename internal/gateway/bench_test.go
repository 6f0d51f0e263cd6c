package gateway_test

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/emas/emas/internal/emastest"
)

const connections = 32

// send posts a tool call, and returns the size of its reply.
func send(b *testing.B, client *http.Client, target, token string) int64 {
	r, _ := http.NewRequest(http.MethodPost, target, strings.NewReader(callRead))
	r.Header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}}
	response, err := client.Do(r)
	if err != nil {
		b.Error(err)
		return 0
	}
	defer response.Body.Close()
	n, err := io.Copy(io.Discard, response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		b.Errorf("status %d, %v", response.StatusCode, err)
	}
	return n
}

// BenchmarkProxy alternates short rounds between the gateway and a bare
// httputil.ReverseProxy, so that both meet the same drift of the machine. The
// load and the upstream run in this process too.
func BenchmarkProxy(b *testing.B) {
	const callsPerConnection = 50
	upstream := serve(b, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"text","text":"three tickets match"}]}}`)
	}))
	d := deploy(b)
	gateway := d.only(upstream, nil)
	token := d.token(emastest.Dana, gateway)
	target, err := url.Parse(upstream)
	d.Must(err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport = &http.Transport{MaxIdleConnsPerHost: connections}
	bare := serve(b, proxy)

	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: connections}}
	defer client.CloseIdleConnections()
	round := func(target string) time.Duration {
		began := time.Now()
		var callers sync.WaitGroup
		for range connections {
			callers.Go(func() {
				for range callsPerConnection {
					send(b, client, target, token)
				}
			})
		}
		callers.Wait()
		return time.Since(began)
	}
	var bareTime, gatewayTime time.Duration
	for b.Loop() {
		bareTime += round(bare)
		gatewayTime += round(gateway)
	}
	calls := float64(b.N * connections * callsPerConnection)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(calls/bareTime.Seconds(), "bare-calls/s")
	b.ReportMetric(calls/gatewayTime.Seconds(), "gateway-calls/s")
	b.ReportMetric(100*bareTime.Seconds()/gatewayTime.Seconds(), "%-of-bare")
}

// BenchmarkLargeReply streams one 1 GiB string in one message. It reports all
// that the process allocated meanwhile, which bounds the growth of its heap.
func BenchmarkLargeReply(b *testing.B) {
	const size = 1 << 30
	chunk := bytes.Repeat([]byte("x"), 1<<20)
	for name, form := range map[string]struct{ contentType, before, after string }{
		"json":   {"application/json", "", ""},
		"events": {"text/event-stream", "data: ", "\n\n"},
	} {
		b.Run(name, func(b *testing.B) {
			d := deploy(b)
			gateway := d.only(serve(b, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Type", form.contentType)
				_, _ = io.WriteString(w, form.before+`{"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"text","text":"`)
				for range size / len(chunk) {
					_, _ = w.Write(chunk)
				}
				_, _ = io.WriteString(w, `"}]}}`+form.after)
			})), nil)
			token := d.token(emastest.Dana, gateway)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			b.SetBytes(size)
			for b.Loop() {
				if n := send(b, http.DefaultClient, gateway, token); n < size {
					b.Fatalf("only %d bytes arrived", n)
				}
			}
			runtime.ReadMemStats(&after)
			b.ReportMetric(float64(after.TotalAlloc-before.TotalAlloc)/float64(b.N)/(1<<20), "MiB-allocated/op")
		})
	}
}
