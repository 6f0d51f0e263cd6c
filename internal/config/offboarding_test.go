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
	if _, err := Load(write(t, provider+"    scim_token: twenty-four-characters-x\n    groups_source: scim\nwebhooks:\n"+webhook)); err != nil {
		t.Error(err)
	}
	for text, want := range map[string]string{
		"webhooks:\n" + webhook + webhook:                                       "name of an earlier entry",
		"webhooks: [{name: hr, secret: s}]":                                     "is not a type",
		"offboarding: {time_zone: Berlin}":                                      "IANA zone",
		"offboarding: {time_zone: Local}":                                       "IANA zone",
		"    scim_token: twenty-three-characters":                               "scim_token must have at least 24 characters; make one with `openssl",
		"    type: okta\n    signals: {event_hook_secret: s}":                   "event_hook_secret must have at least 24",
		"webhooks: [{name: hr, type: bearer, secret: s}]":                       "secret must have at least 24",
		"webhooks:\n" + webhook + "    other_secrets: [whsec_AAAA]":             "other_secrets[0] must have at least 24 characters; make one with `echo whsec_",
		"webhooks: [{name: hr, type: hmac, secret: s, signature: {header: X}}]": "secret must have at least 24",
		"offboarding: {hour: 25}":                                               "from 0 to 24",
		"    groups_source: ldap":                                               "claims, scim or directory",
		"    groups_source: scim":                                               "set scim_token",
		"    groups_source: directory":                                          "only for type: entra",
		"    signals: {graph_poll: 30s}":                                        "only for type: entra",
		"    signals: {event_hook_secret: s}":                                   "only for type: okta",
		"    type: entra\n    signals: {graph_poll: 2h}":                        "between 1s and 1h",
	} {
		if _, err := Load(write(t, provider+text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %s", text, err, want)
		}
	}
}
