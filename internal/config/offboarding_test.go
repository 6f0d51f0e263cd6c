package config

import (
	"strings"
	"testing"
)

func TestOffboardingFaults(t *testing.T) {
	t.Setenv("HR_WEBHOOK_SECRET", "whsec_c2FtcGxlIHNlY3JldCBvZiB0aGUgSFIgc3lzdGVt")
	const (
		provider = "issuer: https://auth.example\nidentity_providers:\n  - name: corp\n    issuer: https://idp.example\n    client_id: emas\n    client_secret: s\n"
		webhook  = "  - name: hr\n    type: standard\n    secret: ${HR_WEBHOOK_SECRET}\n"
	)
	if _, err := Load(write(t, provider+"    scim_token: t\n    groups_source: scim\nwebhooks:\n"+webhook)); err != nil {
		t.Error(err)
	}
	for text, want := range map[string]string{
		"webhooks:\n" + webhook + webhook:                "name of an earlier entry",
		"webhooks: [{name: hr, secret: s}]":              "is not a type",
		"offboarding: {time_zone: Berlin}":               "IANA zone",
		"offboarding: {time_zone: Local}":                "IANA zone",
		"offboarding: {hour: 25}":                        "from 0 to 24",
		"    groups_source: ldap":                        "claims, scim or directory",
		"    groups_source: scim":                        "set scim_token",
		"    groups_source: directory":                   "only for type: entra",
		"    signals: {graph_poll: 30s}":                 "only for type: entra",
		"    signals: {event_hook_secret: s}":            "only for type: okta",
		"    type: entra\n    signals: {graph_poll: 2h}": "between 1s and 1h",
	} {
		if _, err := Load(write(t, provider+text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %s", text, err, want)
		}
	}
}
