package config

import (
	"fmt"
	"net"
	"strings"

	"github.com/emas/emas/internal/problem"
	"github.com/emas/emas/internal/uri"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

// AdminURL is where admins reach the admin listener, or "" if that is not known.
func AdminURL(cfg *configv1.Config) string {
	if host, _, _ := net.SplitHostPort(cfg.AdminListen); cfg.Admin.GetUrl() == "" && uri.IsLoopback(host) {
		return "http://" + cfg.AdminListen
	}
	return strings.TrimSuffix(cfg.Admin.GetUrl(), "/")
}

// BreakGlass reports whether the break-glass token is switched on.
func BreakGlass(cfg *configv1.Config) bool {
	return cfg.Admin == nil || cfg.Admin.BreakGlass == nil || *cfg.Admin.BreakGlass
}

func checkAdmin(cfg *configv1.Config, problems *problem.List) {
	raw := cfg.Admin.GetUrl()
	if raw == "" {
		return
	}
	if u, err := uri.ParseSecure(raw); err != nil {
		problems.Add("admin.url", fmt.Sprintf("%q %v", raw, err))
	} else if strings.Trim(u.Path, "/") != "" || strings.Contains(raw, "?") {
		problems.Add("admin.url", "must have no path or query, such as https://emas-admin.acme.example")
	}
}
