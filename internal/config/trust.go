package config

import (
	"slices"

	"github.com/emas/emas/internal/problem"
	"github.com/emas/emas/internal/trust"
	"github.com/emas/emas/internal/uri"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

// checkTrust checks the issuers whose JWTs emas accepts. Assertion issuers
// share their names with identity providers, since policy names both as idp.
func checkTrust(cfg *configv1.Config, names map[string]bool, problems *problem.List) {
	seen := map[string]bool{}
	checkAsserter := func(path, issuer string) {
		switch {
		case uri.SameIssuer(issuer, cfg.Issuer):
			problems.Add(path, "is emas itself, which never accepts its own ID-JAGs")
		case seen[issuer]:
			problems.Add(path, "already issues ID-JAGs for an earlier entry, so an assertion could mean either")
		}
		seen[issuer] = true
	}
	for i, p := range cfg.IdentityProviders {
		switch path := problem.At("identity_providers", i); {
		case !p.AcceptIdJag && (p.IdJagIssuer != "" || p.IdJagSingleUse):
			problems.Add(path+".accept_id_jag", "must be true for the other id_jag settings to have any effect")
		case !p.AcceptIdJag:
		case p.Type == "entra":
			problems.Add(path+".accept_id_jag", "is not for Entra, which issues no ID-JAGs; remove it")
		default:
			checkURL(path+".id_jag_issuer", p.IdJagIssuer, false, problems)
			checkAsserter(path+".accept_id_jag", trust.IDJAGIssuer(p))
		}
	}
	for i, a := range cfg.AssertionIssuers {
		path := problem.At("assertion_issuers", i)
		CheckName(path, a.Name, names, problems)
		checkURL(path+".issuer", a.Issuer, true, problems)
		checkURL(path+".jwks_uri", a.JwksUri, false, problems)
		checkAsserter(path+".issuer", a.Issuer)
		if len(a.Clients) == 0 || len(a.Servers) == 0 || len(a.Domains) == 0 {
			problems.Add(path, "needs clients, servers and domains: list all that this issuer may speak for")
		}
		if a.PeopleFrom != "" && !slices.ContainsFunc(cfg.IdentityProviders, func(p *configv1.IdentityProvider) bool { return p.Name == a.PeopleFrom }) {
			problems.Add(path+".people_from", "must be a name from identity_providers")
		}
	}
	workloadNames := map[string]bool{}
	for i, w := range cfg.WorkloadIssuers {
		path := problem.At("workload_issuers", i)
		CheckName(path, w.Name, workloadNames, problems)
		checkURL(path+".issuer", w.Issuer, true, problems)
		checkURL(path+".jwks_uri", w.JwksUri, false, problems)
	}
}

func checkURL(path, url string, required bool, problems *problem.List) {
	if _, err := uri.ParseSecure(url); err != nil && (required || url != "") {
		problems.Add(path, err.Error())
	}
}
