package config

import (
	"fmt"
	"time"

	"github.com/emas/emas/internal/exitdate"
	"github.com/emas/emas/internal/hrevent"
	"github.com/emas/emas/internal/problem"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

func checkOffboarding(cfg *configv1.Config, problems *problem.List) {
	names := map[string]bool{}
	for i, webhook := range cfg.Webhooks {
		path := problem.At("webhooks", i)
		CheckName(path, webhook.Name, names, problems)
		hrevent.Check(webhook, path, problems)
		checkWebhookSecrets(webhook, path, problems)
	}
	// Local would differ between replicas.
	if _, err := exitdate.New(cfg.Offboarding); err != nil || cfg.Offboarding.GetTimeZone() == "Local" {
		problems.Add("offboarding.time_zone", "must be an IANA zone, such as Europe/Berlin")
	}
	if cfg.Offboarding.GetHour() > 24 {
		problems.Add("offboarding.hour", "must be from 0 to 24")
	}
	for i, p := range cfg.IdentityProviders {
		checkSignals(p, problem.At("identity_providers", i), problems)
	}
}

// The presets' secrets are chosen by a vendor, so an admin could not lengthen them.
func checkWebhookSecrets(webhook *configv1.Webhook, path string, problems *problem.List) {
	generator, ours := map[string]string{"bearer": randomSecret, "hmac": randomSecret, "standard": "echo whsec_$(" + randomSecret + ")"}[webhook.Type]
	if !ours {
		return
	}
	checkLength(path, "secret", webhook.Secret, generator, problems)
	for i, secret := range webhook.OtherSecrets {
		checkLength(path, problem.At("other_secrets", i), secret, generator, problems)
	}
}

const randomSecret = "openssl rand -base64 32"

// checkLength refuses a secret that could be guessed, since whoever has it can offboard anyone.
func checkLength(path, key, secret, generator string, problems *problem.List) {
	const shortest = 24
	if secret != "" && len(secret) < shortest {
		problems.Add(path+"."+key, fmt.Sprintf("%s must have at least %d characters; make one with `%s`, and give it to the sender too", key, shortest, generator))
	}
}

func checkSignals(p *configv1.IdentityProvider, path string, problems *problem.List) {
	checkLength(path, "scim_token", p.ScimToken, randomSecret, problems)
	checkLength(path, "signals.event_hook_secret", p.Signals.GetEventHookSecret(), randomSecret, problems)
	switch p.GroupsSource {
	case "", "claims":
	case "scim":
		if p.ScimToken == "" {
			problems.Add(path+".groups_source", "is scim, but SCIM is off; set scim_token")
		}
	case "directory":
		if p.Type != "entra" {
			problems.Add(path+".groups_source", "can be directory only for type: entra; use claims or scim")
		}
	default:
		problems.Add(path+".groups_source", "must be claims, scim or directory")
	}
	if p.Signals.GetEventHookSecret() != "" && p.Type != "okta" {
		problems.Add(path+".signals.event_hook_secret", "is only for type: okta; remove it")
	}
	switch poll := p.Signals.GetGraphPoll(); {
	case poll == nil:
	case p.Type != "entra":
		problems.Add(path+".signals.graph_poll", "is only for type: entra; remove it")
	case poll.AsDuration() < time.Second || poll.AsDuration() > time.Hour:
		problems.Add(path+".signals.graph_poll", "must be between 1s and 1h, such as 30s")
	}
}
