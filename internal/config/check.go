package config

import (
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/emas/emas/idp"
	"github.com/emas/emas/internal/keys"
	"github.com/emas/emas/internal/problem"
	"github.com/emas/emas/internal/uri"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

var (
	namePattern       = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$`)
	issuerPathPattern = regexp.MustCompile(`^(/[A-Za-z0-9_~-][A-Za-z0-9._~-]*)*$`)
)

// Check returns a [problem.List] of all that is wrong with a config whose
// defaults are set, or nil.
func Check(cfg *configv1.Config) error {
	var problems problem.List
	checkAddresses(cfg, &problems)
	checkStore(cfg, &problems)
	checkProviders(cfg, &problems)
	checkOffboarding(cfg, &problems)
	checkCustody(cfg, &problems)
	checkAdmin(cfg, &problems)
	for _, d := range durations(cfg) {
		if value := (*d.value).AsDuration(); value <= 0 || value > d.longest {
			problems.Add(d.path, "must be more than zero and at most "+spell(d.longest))
		}
	}
	if l := cfg.Lifetimes; l.IdpRecheck.AsDuration() > l.ClaimsMaxAge.AsDuration() {
		problems.Add("lifetimes.idp_recheck", "must not be longer than claims_max_age, or claims would go stale between checks")
	}
	if delay := cfg.ShutdownDelay.AsDuration(); delay < 0 || delay > 5*time.Minute {
		problems.Add("shutdown_delay", "must be from 0s to 5m")
	}
	if n := cfg.Limits.ConcurrentRequests; n < 16 || n > 1_000_000 {
		problems.Add("limits.concurrent_requests", "must be from 16 to 1000000")
	}
	if cfg.Limits.RequestsPerAddress > 1_000_000 {
		problems.Add("limits.requests_per_address", "must be at most 1000000; leave it out for no limit")
	}
	return problems.Err()
}

func spell(d time.Duration) string {
	if d >= day {
		return fmt.Sprintf("%dd", d/day)
	}
	return fmt.Sprintf("%dh", d/time.Hour)
}

func checkAddresses(cfg *configv1.Config, problems *problem.List) {
	if cfg.Issuer == "" {
		problems.Add("issuer", "is required: the URL at which people and clients reach emas, such as https://auth.example.com")
	} else if u, err := uri.ParseSecure(cfg.Issuer); err != nil {
		problems.Add("issuer", err.Error())
	} else if strings.Contains(cfg.Issuer, "?") || !issuerPathPattern.MatchString(u.EscapedPath()) {
		problems.Add("issuer", "may have a plain path, but no query or special characters; remove them")
	}
	checkHostPort("listen", cfg.Listen, problems)
	checkHostPort("admin_listen", cfg.AdminListen, problems)
	if cfg.Listen == cfg.AdminListen {
		problems.Add("admin_listen", "is the same as listen; give the admin API a port of its own")
	}
	if t := cfg.Tls; t != nil && (t.CertFile == "" || t.KeyFile == "") {
		problems.Add("tls", "needs both cert_file and key_file")
	}
	for i, proxy := range cfg.TrustedProxies {
		if _, err := ParseRange(proxy); err != nil {
			problems.Add(problem.At("trusted_proxies", i), "must be an IP address or a CIDR range, such as 10.0.0.0/8")
		}
	}
	if proxy := cfg.Outbound.Proxy; proxy != "" {
		if u, err := url.Parse(proxy); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
			problems.Add("outbound.proxy", "must be a URL, such as http://proxy.example.com:3128")
		}
	}
}

func checkHostPort(path, addr string, problems *problem.List) {
	if _, _, err := net.SplitHostPort(addr); err != nil {
		problems.Add(path, "must be a host and a port, such as 127.0.0.1:8443")
	}
}

// ParseRange reads an entry of trusted_proxies.
func ParseRange(s string) (netip.Prefix, error) {
	if addr, err := netip.ParseAddr(s); err == nil {
		return addr.Prefix(addr.BitLen())
	}
	return netip.ParsePrefix(s)
}

func checkStore(cfg *configv1.Config, problems *problem.List) {
	const cure = "; make one with `" + randomSecret + "`"
	if cfg.MasterKey != "" {
		if _, err := keys.ParseMaster(cfg.MasterKey); err != nil {
			problems.Add("master_key", "must be 32 bytes in base64"+cure)
		}
	} else if cfg.Redis != nil {
		problems.Add("master_key", "is required with Redis, so that every replica has the same one"+cure)
	}
	r := cfg.Redis
	if r == nil {
		return
	}
	switch {
	case !slices.Contains([]string{"standalone", "sentinel", "cluster"}, r.Mode):
		problems.Add("redis.mode", "must be standalone, sentinel or cluster")
	case len(r.Addrs) == 0:
		problems.Add("redis.addrs", `is required, such as ["127.0.0.1:6379"]`)
	case r.Mode == "standalone" && len(r.Addrs) > 1:
		problems.Add("redis.addrs", "has several addresses; keep one, or set mode to sentinel or cluster")
	case (r.Mode == "sentinel") != (r.MasterName != ""):
		problems.Add("redis.master_name", "is required with mode: sentinel, and only then")
	case r.Mode != "sentinel" && r.SentinelUsername+r.SentinelPassword != "":
		problems.Add("redis.mode", "must be sentinel if sentinel_username or sentinel_password is set")
	}
	for i, addr := range r.Addrs {
		checkHostPort(problem.At("redis.addrs", i), addr, problems)
	}
	if !namePattern.MatchString(r.Prefix) {
		problems.Add("redis.prefix", "may have only letters, digits, dashes and underscores")
	}
}

func checkProviders(cfg *configv1.Config, problems *problem.List) {
	names, domains := map[string]bool{}, map[string]bool{}
	for i, p := range cfg.IdentityProviders {
		path := problem.At("identity_providers", i)
		CheckName(path, p.Name, names, problems)
		idp.Check(p, path, problems)
		for j, domain := range p.Domains {
			if domain = strings.ToLower(domain); domains[domain] {
				problems.Add(problem.At(path+".domains", j), "is listed twice; a domain can lead to only one provider")
			}
			domains[domain] = true
		}
	}
	checkTrust(cfg, names, problems)
}

// CheckName vets a name that becomes part of a URL and must differ from those seen.
func CheckName(path, name string, seen map[string]bool, problems *problem.List) {
	if !namePattern.MatchString(name) {
		problems.Add(path+".name", "needs a name of up to 64 letters, digits, dashes and underscores")
	} else if seen[name] {
		problems.Add(path+".name", "is the name of an earlier entry; each must be different")
	}
	seen[name] = true
}
