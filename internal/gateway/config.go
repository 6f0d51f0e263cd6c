package gateway

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/emas/emas/internal/problem"
	"github.com/emas/emas/internal/uri"
	"github.com/emas/emas/internal/yamlfile"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

// DefaultListen is the address of a gateway that names none.
const DefaultListen = "127.0.0.1:8080"

// Load reads and checks a gateway's file.
func Load(path string) (*configv1.Gateway, error) {
	cfg := &configv1.Gateway{}
	source, err := yamlfile.Read(path, cfg, yamlfile.Options{LookupEnv: os.LookupEnv})
	if err != nil {
		return nil, err
	}
	cfg.Listen = cmp.Or(cfg.Listen, DefaultListen)
	var files []*string
	if cfg.Outbound != nil {
		files = append(files, &cfg.Outbound.CaFile)
	}
	if cfg.Tls != nil {
		files = append(files, &cfg.Tls.CertFile, &cfg.Tls.KeyFile)
	}
	for _, file := range files {
		if *file != "" && !filepath.IsAbs(*file) {
			*file = filepath.Join(filepath.Dir(path), *file)
		}
	}
	return cfg, source.Locate(Check(cfg).Err())
}

// Check returns all that is wrong with cfg.
func Check(cfg *configv1.Gateway) problem.List {
	var problems problem.List
	if cfg.Issuer == "" {
		problems.Add("issuer", "needs an issuer: the URL of emas")
	} else if _, err := uri.ParseSecure(cfg.Issuer); err != nil {
		problems.Add("issuer", fmt.Sprintf("the issuer %v", err))
	}
	if _, _, err := net.SplitHostPort(cfg.Listen); err != nil {
		problems.Add("listen", "needs a host and a port, such as "+DefaultListen)
	}
	if cfg.Tls != nil && (cfg.Tls.CertFile == "" || cfg.Tls.KeyFile == "") {
		problems.Add("tls", "needs both cert_file and key_file")
	}
	if proxy := cfg.Outbound.GetProxy(); proxy != "" {
		if u, err := url.Parse(proxy); err != nil || u.Host == "" {
			problems.Add("outbound.proxy", "needs a URL, such as http://proxy.acme.example:3128")
		}
	}
	if len(cfg.Servers) == 0 {
		problems.Add("servers", "needs at least one server")
	}
	names := map[string]bool{}
	for i, s := range cfg.Servers {
		path := problem.At("servers", i)
		if s.Name == "" || names[s.Name] {
			problems.Add(path+".name", "needs the server's name in the policy, once only")
		}
		names[s.Name] = true
		checkServer(path, s, &problems)
	}
	return problems
}

func checkServer(path string, s *configv1.GatewayServer, problems *problem.List) {
	if s.ClientSecret == "" {
		problems.Add(path+".client_secret", "needs the secret that `emas servers credential NAME` prints")
	}
	if s.Upstream != "" || !s.ForwardAuth {
		u, err := url.Parse(s.Upstream)
		if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
			problems.Add(path+".upstream", "needs the URL of the server's MCP endpoint, such as http://127.0.0.1:3001/mcp")
		} else if u.User != nil {
			problems.Add(path+".upstream", "has a user name or password; send it as an Authorization header")
		}
	}
	for name, value := range s.UpstreamHeaders {
		family, _, _ := strings.Cut(strings.ToLower(name), "-")
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			problems.Add(path+".upstream_headers", fmt.Sprintf("%q has a character that no header may have, in its name or its value", name))
		} else if family == "emas" || family == "mcp" {
			problems.Add(path+".upstream_headers", fmt.Sprintf("%q would replace a header that the gateway vouches for", name))
		}
	}
}
