package server_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/emas/emas/internal/config"
	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/keys"
	"github.com/emas/emas/internal/sandbox"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

func TestHealthOnBothListeners(t *testing.T) {
	t.Parallel()
	e := emastest.Start(t, emastest.Options{NoPolicy: true})
	for _, addr := range []string{e.Config.Listen, e.Config.AdminListen} {
		for _, path := range []string{"/healthz", "/readyz"} {
			reply, err := sandbox.Do(t.Context(), http.MethodGet, "http://"+addr+path, "")
			e.Must(err)
			e.OK(reply)
		}
	}
}

func TestDataHoldsNothingUsable(t *testing.T) {
	t.Parallel()
	e := emastest.Start(t, emastest.Options{})
	secret, flow := e.ClientSecret("nightly"), e.Flow(emastest.Dana)
	code := flow.Code()
	first := e.OK(e.Token(flow.Redemption(code)))
	second := e.OK(e.Refresh(first.RefreshToken))
	e.Refused(e.Token(e.MachineForm("nightly", "client_id", secret)), "invalid_client") // the fields swapped
	issuer, err := url.Parse(e.Issuer)
	e.Must(err)
	tail := func(s string) string { return s[len(s)-20:] }
	secrets := []string{
		tail(code), flow.Verifier, tail(first.AccessToken), tail(first.RefreshToken), tail(second.RefreshToken), tail(secret),
		tail(e.Tickets.Credential.ClientSecret), tail(flow.Browser.HTTP.Jar.Cookies(issuer)[0].Value), "pkcs8",
	}
	for _, upstream := range e.IdP.RefreshTokens() {
		secrets = append(secrets, upstream, base64.StdEncoding.EncodeToString([]byte(upstream))[:30])
	}
	if len(secrets) != 11 {
		t.Fatal("the provider gave no refresh token to look for")
	}
	e.Must(e.Stop())

	for _, name := range []string{"emas.db", "audit.jsonl"} {
		data, err := os.ReadFile(filepath.Join(e.Config.DataDir, name))
		e.Must(err)
		if !strings.Contains(string(data), emastest.Dana.Email) {
			t.Errorf("%s is not readable text, so the search proves nothing", name)
		}
		for i, secret := range secrets {
			if strings.Contains(string(data), secret) {
				t.Errorf("%s holds secret %d", name, i)
			}
		}
	}
	e.Must(filepath.WalkDir(e.Config.DataDir, func(path string, entry fs.DirEntry, _ error) error {
		info, err := entry.Info()
		if err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return err
	}))
}

func TestStoreOpensOnlyWithItsMasterKey(t *testing.T) {
	t.Parallel()
	e := emastest.Start(t, emastest.Options{})
	tokens := e.Flow(emastest.Dana).Tokens()
	file := filepath.Join(e.Config.DataDir, "master.key")
	master, err := os.ReadFile(file)
	e.Must(err)
	e.Must(os.Remove(file))
	for key, want := range map[string]string{"": "master.key is missing", base64.StdEncoding.EncodeToString(keys.NewSecret()): "not the one"} {
		if err := e.Restart(t.Context(), func(cfg *configv1.Config) { cfg.MasterKey = key }); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	e.Reconfigure(func(cfg *configv1.Config) { cfg.MasterKey = string(master) })
	e.Works(tokens.AccessToken)
	e.OK(e.Refresh(tokens.RefreshToken))
}

func TestForwardedAddressesCountOnlyFromTrustedProxies(t *testing.T) {
	t.Parallel()
	e := emastest.Start(t, emastest.Options{NoPolicy: true})
	for proxies, want := range map[string]string{"192.0.2.0/24": "127.0.0.1", "127.0.0.1": "192.0.2.7", "127.0.0.1 192.0.2.0/24": "198.51.100.2"} {
		e.Reconfigure(func(cfg *configv1.Config) { cfg.TrustedProxies = strings.Fields(proxies) })
		ref := e.Token(url.Values{}, "X-Forwarded-For", "203.0.113.9, 198.51.100.2:5000, 192.0.2.7").Ref
		found, err := e.Admin.GetEvent(t.Context(), &adminv1.GetEventRequest{Ref: ref})
		e.Must(err)
		if found.Event.Address != want {
			t.Errorf("trusting %s: address = %s, want %s", proxies, found.Event.Address, want)
		}
	}
}

func TestTLS(t *testing.T) {
	t.Parallel()
	e := emastest.Start(t, emastest.Options{})
	certificate, err := e.Web.Certificate("localhost")
	e.Must(err)
	key, err := x509.MarshalPKCS8PrivateKey(certificate.PrivateKey)
	e.Must(err)
	file := filepath.Join(t.TempDir(), "tls.pem")
	e.Must(os.WriteFile(file, append(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), 0o600))
	e.Reconfigure(func(cfg *configv1.Config) {
		cfg.Issuer, cfg.Tls = "https://"+cfg.Listen, &configv1.TLS{CertFile: file, KeyFile: file}
	})
	e.Issuer = e.Config.Issuer
	e.IdP.AllowRedirect(e.Issuer + "/idp/corp/callback")
	roots, err := config.RootCAs(e.Config)
	e.Must(err)
	flow, transport := e.Flow(emastest.Dana), &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}
	defer transport.CloseIdleConnections()
	flow.Browser.HTTP.Transport = transport

	response, err := flow.Browser.HTTP.Get(flow.URL())
	e.Must(err)
	defer response.Body.Close()
	if cookie := response.Cookies()[0]; !cookie.Secure || !strings.HasPrefix(cookie.Name, "__Host-") {
		t.Errorf("got the cookie %v", cookie)
	}
	flow.Code()
}
