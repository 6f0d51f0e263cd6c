package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

const base = `issuer: https://auth.example/
identity_providers:
  - {name: corp, issuer: "https://idp.example", client_id: emas, client_secret: "${TEST_SECRET}", accept_id_jag: true}
`

func write(t *testing.T, text string) string {
	file := filepath.Join(t.TempDir(), "emas.yaml")
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

func TestDefaults(t *testing.T) {
	t.Setenv("TEST_SECRET", "s3cret: [")
	file := write(t, base)
	cfg, err := Load(file)
	if err != nil {
		t.Fatal(err)
	}
	if cfg.Issuer != "https://auth.example" || cfg.DataDir != filepath.Join(filepath.Dir(file), "data") ||
		cfg.IdentityProviders[0].ClientSecret != "s3cret: [" || cfg.Lifetimes.AccessToken.AsDuration() != 15*time.Minute ||
		cfg.AdminListen != "127.0.0.1:8444" {
		t.Errorf("got %v", cfg)
	}
}

func TestReplicasThatConfirm(t *testing.T) {
	t.Setenv("TEST_SECRET", "s3cret")
	for keys, want := range map[string]uint32{
		"":                               0,
		"mode: standalone":               0,
		"mode: sentinel, master_name: a": 1,
		"mode: cluster":                  1,
		"mode: cluster, replicas: 0":     0,
		"mode: standalone, replicas: 2":  2,
	} {
		cfg, err := Load(write(t, base+"master_key: "+strings.Repeat("A", 43)+"=\nredis: {addrs: ['a:1'], "+keys+"}"))
		if got := cfg.GetRedis().GetReplicas(); err != nil || got != want {
			t.Errorf("%q gives %d, %v, want %d", keys, got, err, want)
		}
	}
}

func TestAdminCommandsNeedNoSecrets(t *testing.T) {
	file := write(t, base)
	if _, err := Load(file); err == nil || !strings.Contains(err.Error(), "TEST_SECRET") {
		t.Errorf("Load: %v", err)
	}
	if _, err := Peek(file); err != nil {
		t.Errorf("Peek: %v", err)
	}
}

func TestFaultsNameTheKeyAndTheCure(t *testing.T) {
	t.Setenv("TEST_SECRET", "s3cret")
	const key = "master_key: c2FtcGxlIG1hc3RlciBrZXkgZm9yIHRoZSB0ZXN0cyE=\n"
	const limits = ", clients: [a], servers: [a], domains: [a.example]"
	for text, want := range map[string]string{
		"":                              "issuer",
		"issuer: http://auth.example":   "emas.yaml:1:9: must use https",
		"issuer: https://a.example/?x":  "no query",
		"issuer: https://a.example/{x}": "special characters",
		base + "listen: 8443":           "emas.yaml:4:9: must be a host and a port",
		base + "listen: 127.0.0.1:8444": "a port of its own",
		base + "master_key: s3cret":     "openssl rand",
		base + "tls: {cert_file: a}":    "needs both",
		base + "trusted_proxies: [lb]":  "CIDR",

		base + "outbound: {proxy: s3cret}":                                          "must be a URL",
		base + "lifetimes: {access_token: 13h}":                                     "at most 12h",
		base + "lifetimes: {claims_max_age: 5m}":                                    "claims would go stale",
		base + "redis: {addrs: ['a:1']}":                                            "required with Redis",
		base + key + "redis: {addrs: ['a:1', 'b:1']}":                               "several addresses",
		base + key + "redis: {mode: sentinel, addrs: ['a:1']}":                      "required with mode: sentinel",
		base + key + "redis: {mode: ring}":                                          "standalone, sentinel or cluster",
		base + "  - {name: corp}":                                                   "name of an earlier entry",
		base + "  - {name: a/b}":                                                    "needs a name",
		base + "assertion_issuers: [{name: a, issuer: https://a}]":                  "needs clients, servers and domains",
		base + "workload_issuers: [{name: a, issuer: 'http://a'}]":                  "must use https",
		base + "assertion_issuers: [{name: corp, issuer: https://a" + limits + "}]": "name of an earlier entry",

		base + "assertion_issuers: [{name: a, issuer: https://auth.example" + limits + "}]":      "never accepts its own",
		base + "assertion_issuers: [{name: a, issuer: https://idp.example" + limits + "}]":       "could mean either",
		base + "assertion_issuers: [{name: a, issuer: https://a, people_from: x" + limits + "}]": "from identity_providers",
	} {
		_, err := Load(write(t, text))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%q: got %v, want %q and no secret", strings.TrimPrefix(text, base), err, want)
		}
	}
}
