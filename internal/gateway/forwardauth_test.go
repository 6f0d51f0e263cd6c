package gateway_test

import (
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/need"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

var allowForwardAuth = &policyv1.Enforcement{AllowForwardAuth: true, AllowSampling: true}

// optional finds a proxy that CI does not install.
func optional(t *testing.T, name string) string {
	path, err := exec.LookPath(name)
	if err != nil {
		t.Skipf("%s is not on PATH", name)
	}
	return path
}

func nginx(t *testing.T, example, _ string) *exec.Cmd {
	dir := filepath.Dir(example)
	main := `daemon off; master_process off; pid nginx.pid; events {}
		http {
			client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
			access_log off; include ` + example + `;
		}`
	if err := os.WriteFile(filepath.Join(dir, "main.conf"), []byte(main), 0o600); err != nil {
		t.Fatal(err)
	}
	return exec.Command(need.Program(t, "nginx", "/usr/sbin/nginx"), "-p", dir, "-e", "stderr", "-c", "main.conf")
}

func caddy(t *testing.T, example, _ string) *exec.Cmd {
	cmd := exec.Command(optional(t, "caddy"), "run", "--config", example)
	cmd.Env = []string{"HOME=" + filepath.Dir(example)}
	return cmd
}

func traefik(t *testing.T, example, front string) *exec.Cmd {
	return exec.Command(optional(t, "traefik"), "--global.checknewversion=false", "--entrypoints.web.address="+front, "--providers.file.filename="+example)
}

func TestForwardAuthExamples(t *testing.T) {
	for file, proxy := range map[string]struct {
		command   func(t *testing.T, example, front string) *exec.Cmd
		sendsBody bool
	}{"nginx.conf": {nginx, true}, "Caddyfile": {caddy, false}, "traefik.yaml": {traefik, true}} {
		t.Run(file, func(t *testing.T) {
			t.Parallel()
			front, example := need.Addr(t), filepath.Join(t.TempDir(), file)
			command := proxy.command(t, example, front)
			d := deploy(t)
			_, upstream := goServer(t, true)
			p := d.add("peer", front, upstream, allowForwardAuth)
			p.ForwardAuth = true
			d.start(p)

			text, err := os.ReadFile(filepath.Join("..", "..", "deploy", "forward-auth", file))
			d.Must(err)
			d.Must(os.WriteFile(example, []byte(strings.NewReplacer(
				"tickets", "peer", "127.0.0.1:8000", front, "127.0.0.1:8080", d.addr, "127.0.0.1:3001", strings.Split(upstream, "/")[2],
			).Replace(string(text))), 0o600))
			need.Start(t, command)
			need.Listening(t, front)
			need.Eventually(t, "the proxy has its routes", func() bool { return d.get(p.resource).Status == http.StatusUnauthorized })

			session := d.connect(p.resource, nil)
			d.wantTool(session, "read", "dana@acme.example use []")
			d.wantTool(session, "write", "dana@acme.example use,write []")

			token := d.token(emastest.Sam, p.resource)
			current := func(header, tool, argument string) (string, []string) {
				return `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"` + tool + `","arguments":{},"_meta":{"padding":"` + argument +
						`","io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}}}`,
					[]string{"Mcp-Protocol-Version", "2026-07-28", "Mcp-Method", "tools/call", "Mcp-Name", header}
			}
			body, header := current("read", "read", strings.Repeat("x", 2<<20))
			d.want(d.post(p.resource, token, body, header...), 200, "sam@acme.example")
			d.want(d.post(p.resource, token, body, append(header, "Connection", "Emas-Email")...), 200, "sam@acme.example")
			body, header = current("secret", "secret", "")
			d.want(d.post(p.resource, token, body, append(header, "X-Forwarded-Method", "GET")...), 403, "your roles")
			body, header = current("read", "secret", "")
			d.want(d.post(p.resource, token, body, header...), 400, "-32020")
			d.want(d.post(p.resource, token, callRead, "Emas-Email", "dana@acme.example"), 400, "may not send")
			if older := d.post(p.resource, token, callRead); proxy.sendsBody {
				d.want(older, 200, "sam@acme.example")
			} else {
				d.want(older, 400, "-32022")
			}
			d.Revoke(emastest.Sam)
			need.Eventually(t, "the token is refused", func() bool { return d.post(p.resource, token, callRead).Status == http.StatusUnauthorized })
		})
	}
}

func TestHeadersAreBelievedOnlyAfterAProbe(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	_, strict := goServer(t, true)
	checksOnlyTheMethod := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); !strings.Contains(string(body), r.Header.Get("Mcp-Method")) {
			http.Error(w, `{"error":{"code":-32020}}`, http.StatusBadRequest)
		}
	}))
	want := map[peer]int{
		d.add("strict", d.addr, strict, allowForwardAuth):           200,
		d.add("lax", d.addr, checksOnlyTheMethod, allowForwardAuth): 403,
		d.add("unknown", d.addr, "", allowForwardAuth):              403,
	}
	var peers []peer
	for p := range want {
		p.ForwardAuth, peers = true, append(peers, p)
	}
	d.start(peers...)
	for p, status := range want {
		d.want(d.post("http://"+d.addr+"/forward-auth/"+p.Name+"/any/path", d.token(emastest.Dana, p.resource), "",
			"X-Forwarded-Method", "POST", "Mcp-Protocol-Version", "2026-07-28", "Mcp-Method", "tools/call", "Mcp-Name", "read"), status, "")
		d.want(d.get(p.resource), 404, "no MCP server")
	}
}
