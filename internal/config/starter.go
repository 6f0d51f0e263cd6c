package config

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"text/template"

	"github.com/emas/emas/internal/uri"
	"github.com/emas/emas/internal/yamlfile"
	"github.com/emas/emas/metadata"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

//go:embed starter
var starterFiles embed.FS

// A Starter is what goes into the files that `emas init` writes.
type Starter struct {
	Issuer      string
	IdPType     string
	IdPIssuer   string // if empty, the provider is left as a comment
	IdPClientID string
}

// Callback is the redirect URI to register at the identity provider.
func (s Starter) Callback() string {
	return metadata.CallbackURL(strings.TrimSuffix(s.Issuer, "/"), "corp")
}

// Listen is the issuer's own address if emas can serve that directly.
func (s Starter) Listen() string {
	if u, err := url.Parse(s.Issuer); err == nil && u.Scheme == "http" && u.Port() != "" && uri.IsLoopback(u.Hostname()) {
		return u.Host
	}
	return "127.0.0.1:8443"
}

// Off starts the lines that need an identity provider.
func (s Starter) Off() string {
	if s.IdPIssuer == "" {
		return "# "
	}
	return ""
}

// Write writes configFile, and policy.yaml beside it. It overwrites neither.
func (s Starter) Write(configFile string) (policyFile string, err error) {
	policyFile = filepath.Join(filepath.Dir(configFile), "policy.yaml")
	for _, file := range []string{configFile, policyFile} {
		if _, err := os.Stat(file); !errors.Is(err, fs.ErrNotExist) {
			return "", fmt.Errorf("%s already exists; move it, or use --config to write into another folder", file)
		}
	}
	templates := template.Must(template.ParseFS(starterFiles, "starter/*"))
	var config, policy bytes.Buffer
	err = errors.Join(templates.ExecuteTemplate(&config, "emas.yaml.tmpl", s), templates.ExecuteTemplate(&policy, "policy.yaml.tmpl", s))
	if err != nil {
		return "", err
	}
	cfg := &configv1.Config{}
	if _, err := yamlfile.Decode(configFile, config.Bytes(), cfg, yamlfile.Options{}); err != nil {
		return "", err
	}
	SetDefaults(cfg, "")
	if err := Check(cfg); err != nil {
		return "", fmt.Errorf("those flags would give a faulty file:\n%w", err)
	}
	if err := os.MkdirAll(filepath.Dir(configFile), 0o755); err != nil {
		return "", err
	}
	return policyFile, errors.Join(os.WriteFile(configFile, config.Bytes(), 0o600), os.WriteFile(policyFile, policy.Bytes(), 0o644))
}
