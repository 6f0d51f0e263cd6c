package safehttp

import (
	"compress/gzip"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
)

var constructors = map[string]func(Options) *Client{"public": New, "internal": NewInternal}

func TestGetDialsTheAddressItChecked(t *testing.T) {
	n := newNetwork(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Cache-Control", "max-age=300")
		w.Header().Set("ETag", `"v1"`)
		hello(w, r)
	})
	n.names["example.com"] = []string{"::ffff:" + publicIP} // as net.Resolver may spell it
	got, err := New(n.options()).Get(t.Context(), siteURL, int64(len("hello")))
	if err != nil {
		t.Fatal(err)
	}
	want := &Response{Body: []byte("hello"), ContentType: "application/json", ETag: `"v1"`, MaxAge: 5 * time.Minute, HasMaxAge: true}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	n.wantDials(t, publicIP+":443")
	if n.lookups != 1 {
		t.Errorf("looked the name up %d times, want once", n.lookups)
	}
}

func TestEachConnectionIsChecked(t *testing.T) {
	n := newNetwork(t, func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Connection", "close") })
	c := New(n.options())
	wantGet(t, c, siteURL, nil)
	n.names["example.com"] = []string{privateIP}
	wantGet(t, c, siteURL, ErrRefused)
	n.wantDials(t, publicIP+":443")
}

func TestNextAddressIsTried(t *testing.T) {
	n := newNetwork(t, hello)
	n.names["example.com"] = []string{"2600::1", publicIP}
	wantGet(t, New(n.options()), siteURL, nil)
	n.wantDials(t, "[2600::1]:443", publicIP+":443")
}

func TestRefusedWithoutDialling(t *testing.T) {
	n := newNetwork(t, hello)
	n.names["private.example.com"] = []string{privateIP}
	n.names["mixed.example.com"] = []string{publicIP, privateIP}
	n.names["mapped.example.com"] = []string{"::ffff:" + privateIP}
	n.names["localhost"] = []string{"127.0.0.1"}
	c := New(n.options())
	for _, url := range []string{
		"https://private.example.com/", "https://mixed.example.com/", "https://mapped.example.com/",
		"https://localhost/", "https://127.0.0.1/", "https://[::1]/", "https://" + privateIP,
		"https://[::ffff:" + publicIP + "]/", "https://[2600::1%25eth0]/",
		"http://example.com/", "ftp://example.com/", "https://user:pass@example.com/",
		"https:///doc", "/doc", "https://exa mple.com/", siteURL + strings.Repeat("a", 2048),
	} {
		wantGet(t, c, url, ErrRefused)
	}
	n.wantDials(t)
}

func TestAllowLoopbackAllowsNothingElse(t *testing.T) {
	n := newNetwork(t, hello)
	n.routes["127.0.0.1:443"] = n.site
	opts := n.options()
	opts.AllowLoopback = true
	c := New(opts)
	wantGet(t, c, "https://127.0.0.1/", nil)
	wantGet(t, c, "http://127.0.0.1/", ErrRefused)
	wantGet(t, c, "https://"+privateIP, ErrRefused)
	n.wantDials(t, "127.0.0.1:443")
}

func TestInternal(t *testing.T) {
	plain := httptest.NewServer(http.HandlerFunc(hello))
	defer plain.Close()
	wantGet(t, NewInternal(Options{}), plain.URL, nil)

	n := newNetwork(t, hello)
	n.names["example.com"] = []string{privateIP}
	n.routes[privateIP+":443"] = n.site
	c := NewInternal(n.options())
	wantGet(t, c, siteURL, nil)
	wantGet(t, c, "http://example.com/", ErrRefused)
	n.wantDials(t, privateIP+":443")
}

func TestStatus(t *testing.T) {
	n := newNetwork(t, func(w http.ResponseWriter, r *http.Request) {
		status, err := strconv.Atoi(r.URL.Path[1:])
		if err != nil {
			t.Error("a redirect was followed")
			return
		}
		w.Header().Set("Location", "/moved")
		w.WriteHeader(status)
	})
	for _, newClient := range constructors {
		c := newClient(n.options())
		for want, statuses := range map[error][]int{
			ErrRefused:     {203, 204, 301, 302, 304, 307, 308, 400, 401, 404, 410},
			ErrUnavailable: {403, 408, 429, 500, 503},
		} {
			for _, status := range statuses {
				wantGet(t, c, "https://example.com/"+strconv.Itoa(status), want)
			}
		}
	}
}

func TestNetworkFaultsAreOutages(t *testing.T) {
	n := newNetwork(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/cut" {
			w.Header().Set("Content-Length", "100")
		}
		hello(w, r)
	})
	n.names["empty.example.com"] = nil
	n.names["other.test"] = []string{publicIP} // not in the certificate
	for _, url := range []string{
		"https://unknown.example.com/", "https://empty.example.com/", "https://example.com:444/",
		"https://other.test/", "https://example.com/cut",
	} {
		wantGet(t, New(n.options()), url, ErrUnavailable)
	}
	n.roots = x509.NewCertPool()
	wantGet(t, New(n.options()), siteURL, ErrUnavailable)
}

func TestSizeLimits(t *testing.T) {
	n := newNetwork(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/body":
			_, _ = w.Write(make([]byte, 1025))
		case "/header":
			w.Header().Set("Padding", strings.Repeat("a", maxHeaderBytes))
		default:
			size, _ := strconv.Atoi(r.URL.Query().Get("zipped"))
			w.Header().Set("Content-Encoding", "gzip")
			zip, _ := gzip.NewWriterLevel(w, gzip.BestSpeed)
			_, _ = zip.Write(make([]byte, size))
			_ = zip.Close()
		}
	})
	for name, newClient := range constructors {
		c := newClient(n.options())
		wantGet(t, c, "https://example.com/body", ErrRefused)
		wantGet(t, c, "https://example.com/header", ErrUnavailable)
		wantGet(t, c, "https://example.com/?zipped=1024", nil)
		wantGet(t, c, "https://example.com/?zipped=1025", ErrRefused)

		resp, err := c.HTTP().Get("https://example.com/?zipped=" + strconv.Itoa(maxBodyBytes+1))
		if err != nil {
			t.Fatal(err)
		}
		if read, err := io.Copy(io.Discard, resp.Body); read != maxBodyBytes || err == nil {
			t.Errorf("%s: a library read %d bytes, with error %v", name, read, err)
		}
		resp.Body.Close()
	}
}

func TestConcurrencyLimit(t *testing.T) {
	n := newNetwork(t, func(http.ResponseWriter, *http.Request) {})
	c := New(n.options())
	for range maxInFlight { // failures must give their slots back
		wantGet(t, c, "https://"+privateIP, ErrRefused)
	}
	var last io.Closer
	for range maxInFlight {
		resp, err := c.HTTP().Get(siteURL)
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		last = resp.Body
	}
	wantGet(t, c, siteURL, errBusy)
	wantGet(t, c, siteURL, ErrUnavailable)
	last.Close()
	wantGet(t, c, siteURL, nil)
}

type silentResolver struct{}

func (silentResolver) LookupNetIP(ctx context.Context, _, _ string) ([]netip.Addr, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

// The host here is on an in-memory pipe, because synctest's clock stops for sockets.
func TestTimeLimit(t *testing.T) {
	n := newNetwork(t, hello)
	pipeTo := func(host func(net.Conn)) func(*Options) {
		return func(opts *Options) {
			opts.Dial = func(context.Context, string, string) (net.Conn, error) {
				near, far := net.Pipe()
				go func() {
					host(far)
					_, _ = io.Copy(io.Discard, far)
				}()
				return near, nil
			}
		}
	}
	sendOnly := func(reply string) func(*Options) {
		return pipeTo(func(conn net.Conn) {
			secure := tls.Server(conn, &tls.Config{Certificates: n.site.TLS.Certificates, SessionTicketsDisabled: true})
			_, _ = secure.Read(make([]byte, 4096))
			_, _ = io.WriteString(secure, reply)
		})
	}
	for stage, stall := range map[string]func(*Options){
		"lookup": func(opts *Options) { opts.Resolver = silentResolver{} },
		"dial": func(opts *Options) {
			opts.Dial = func(ctx context.Context, _, _ string) (net.Conn, error) {
				<-ctx.Done()
				return nil, ctx.Err()
			}
		},
		"handshake": pipeTo(func(net.Conn) {}),
		"header":    sendOnly("HTTP/1.1 200 OK\r\n"),
		"body":      sendOnly("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n{"),
	} {
		for name, newClient := range constructors {
			t.Run(name+"/"+stage, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					opts := n.options()
					stall(&opts)
					start := time.Now()
					_, err := newClient(opts).Get(t.Context(), siteURL, 1024)
					if took := time.Since(start); !errors.Is(err, ErrUnavailable) || took != 5*time.Second {
						t.Errorf("got error %v after %v, want an outage after 5s", err, took)
					}
				})
			})
		}
	}
}
