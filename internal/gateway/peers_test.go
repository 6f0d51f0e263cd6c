package gateway_test

import (
	"bytes"
	"io"
	"net"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/need"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// server-everything has no setting for the address that it listens on.
const listenOnLoopback = `data:text/javascript,import {Server} from "node:net"; const {listen} = Server.prototype;
Server.prototype.listen = function (port, done) { return listen.call(this, port, "127.0.0.1", done) }`

func serverEverything(t *testing.T) string {
	addr := need.Addr(t)
	_, port, _ := net.SplitHostPort(addr)
	cmd := emastest.Node(t, "--import", listenOnLoopback, "node_modules/@modelcontextprotocol/server-everything/dist/index.js", "streamableHttp")
	cmd.Env = []string{"PORT=" + port}
	need.Start(t, cmd)
	need.Listening(t, addr)
	return "http://" + addr + "/mcp"
}

// goConformanceServer is the Go SDK's own server for the suite, which speaks 2026-07-28.
func goConformanceServer(t *testing.T) string {
	addr, program := need.Addr(t), filepath.Join(t.TempDir(), "server")
	if out, err := exec.Command("go", "build", "-o", program, "github.com/modelcontextprotocol/go-sdk/conformance/everything-server").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	need.Start(t, exec.Command(program, "-http", addr))
	need.Listening(t, addr)
	return "http://" + addr + "/mcp"
}

func TestServerEverythingWithTheOfficialClients(t *testing.T) {
	t.Parallel()
	upstream := serverEverything(t)
	d := deploy(t)
	resource := d.only(upstream, nil)

	session := d.connect(resource, nil)
	sum, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "get-sum", Arguments: map[string]int{"a": 2, "b": 40}})
	if d.Must(err); !strings.Contains(sum.Content[0].(*mcp.TextContent).Text, "42") {
		t.Errorf("the sum is %v", sum.Content[0])
	}
	d.wantTool(session, "get-env", "your roles do not allow")

	script, err := os.ReadFile("testdata/client.mjs")
	d.Must(err)
	for _, npmPackage := range []string{"client", "sdk"} {
		cmd := emastest.Node(t, "--input-type=module", "--eval", string(script))
		cmd.Env = []string{"PACKAGE=" + npmPackage, "RESOURCE=" + resource, "TOKEN=" + d.token(emastest.Dana, resource)}
		out, err := cmd.CombinedOutput()
		missing := func(text string) bool { return !strings.Contains(string(out), text) }
		want := []string{"listed: echo\n", "your roles do not allow", "Echo: hello", "sampling-refused-by-policy", "read: 1"}
		if err != nil || slices.ContainsFunc(want, missing) || !missing("opened a browser") {
			t.Errorf("%s: %v\n%s", npmPackage, err, out)
		}
	}
}

// conformance runs the server suite, and returns each check's outcomes by its id.
func conformance(t *testing.T, target, suite string) map[string]string {
	dir := t.TempDir()
	// It exits with 1 when a check fails, as some do without the gateway too.
	out, _ := emastest.Node(t, "node_modules/@modelcontextprotocol/conformance/dist/index.js",
		"server", "--url", target, "--suite", suite, "--output-dir", dir).CombinedOutput()
	files, _ := filepath.Glob(filepath.Join(dir, "*", "checks.json"))
	if len(files) == 0 {
		t.Fatalf("the suite wrote no results:\n%s", out)
	}
	outcomes := map[string]string{}
	for _, file := range files {
		var checks []struct {
			ID     string `json:"id"`
			Status string `json:"status"`
		}
		text, err := os.ReadFile(file)
		if err == nil {
			err = json.Unmarshal(text, &checks)
		}
		if err != nil {
			t.Fatal(err)
		}
		for _, check := range checks {
			if check.Status != "INFO" {
				outcomes[check.ID] += check.Status + " "
			}
		}
	}
	return outcomes
}

func TestConformanceIsTheSameThroughTheGateway(t *testing.T) {
	for name, c := range map[string]struct {
		start func(*testing.T) string
		suite string
		// passes is the fewest checks that must pass, since two failures are the same too.
		passes int
		// differ are the checks whose outcomes docs/gateway.md says are not the same.
		differ []string
	}{
		"server-everything": {serverEverything, "active", 15, nil},
		"go-sdk":            {goConformanceServer, "all", 90, []string{"localhost-host-rebinding-rejected"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			emastest.Node(t) // skips before anything is built
			upstream := c.start(t)
			d := deploy(t)
			resource := d.only(upstream, &policyv1.Enforcement{AllowSampling: true})
			d.EditPolicy(func(p *policyv1.Policy) {
				everything := p.Servers[len(p.Servers)-1]
				everything.Scopes[1].Tools, everything.Scopes[2].Tools = nil, nil
			})

			// The suite cannot sign in, so its requests are given a token on the way.
			token := d.token(emastest.Dana, resource)
			target, err := url.Parse(resource)
			d.Must(err)
			signedIn := serve(t, &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
				r.Out.URL = target
				r.Out.Header.Set("Authorization", "Bearer "+token)
				// The server closes a request's body once the reply starts, which would cut a stream short.
				if r.Out.Body != nil {
					body, _ := io.ReadAll(r.Out.Body) // a short body fails the check that sent it
					r.Out.Body = io.NopCloser(bytes.NewReader(body))
				}
			}})

			direct, through := conformance(t, upstream, c.suite), conformance(t, signedIn, c.suite)
			passed := 0
			for id, outcome := range direct {
				if differs := through[id] != outcome; differs != slices.Contains(c.differ, id) {
					t.Errorf("%s: direct %s, through the gateway %s", id, outcome, through[id])
				}
				if strings.Contains(through[id], "SUCCESS") && !strings.Contains(through[id], "FAILURE") {
					passed++
				}
			}
			t.Logf("compared %d checks, of which %d pass through the gateway", len(direct), passed)
			if passed < c.passes {
				t.Errorf("want at least %d to pass", c.passes)
			}
		})
	}
}
