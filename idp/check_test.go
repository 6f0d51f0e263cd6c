package idp_test

import (
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/emas/emas/idp"
	"github.com/emas/emas/internal/problem"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

const tenant = "11111111-2222-4333-8444-555555555555"

func TestCheck(t *testing.T) {
	const (
		client      = `client_id:"emas" client_secret:"s" `
		oidc        = client + `issuer:"https://idp.acme.example" `
		entraIssuer = `type:"entra" issuer:"https://login.microsoftonline.com/` + tenant + `/v2.0" `
		entra       = client + entraIssuer
	)
	issuer := func(kind, url string) string { return client + `type:"` + kind + `" issuer:"` + url + `"` }
	for _, c := range []struct{ config, field, text string }{
		{config: oidc},
		{config: entra},
		{config: issuer("oidc", "https://acme.example/realms/staff/")},
		{config: issuer("okta", "https://acme.okta.com")},
		{config: issuer("okta", "https://acme.okta.com/oauth2/aus1x")},
		{config: issuer("entra", "https://login.microsoftonline.us/"+tenant+"/v2.0")},

		{oidc + `type:"octa"`, "type", `did you mean "okta"?`},
		{client, "issuer", "is missing"},
		{issuer("oidc", "http://idp.acme.example"), "issuer", "must use https"},
		{issuer("oidc", "https://idp.acme.example?x"), "issuer", "query"},
		{issuer("oidc", "https://idp.acme.example/.well-known/openid-configuration"), "issuer", "remove /.well-known"},
		{issuer("oidc", "https://login.microsoftonline.com/"+tenant+"/v2.0"), "issuer", "set type: entra"},
		{issuer("okta", "https://acme-admin.okta.com"), "issuer", "remove -admin"},
		{issuer("okta", "https://acme.okta.com/"), "issuer", "no slash"},
		{issuer("okta", "https://acme.okta.com/oauth2/v1"), "issuer", "not an Okta issuer"},
		{issuer("entra", "https://login.microsoftonline.com/common/v2.0"), "issuer", "outside your tenant"},
		{issuer("entra", "https://login.microsoftonline.com/organizations/v2.0"), "issuer", "outside your tenant"},
		{issuer("entra", "https://login.microsoftonline.com/consumers/v2.0"), "issuer", "outside your tenant"},
		{issuer("entra", "https://login.microsoftonline.com/9188040d-6c67-4c5b-b112-36a304b66dad/v2.0"), "issuer", "outside your tenant"},
		{issuer("entra", "https://login.microsoftonline.com/acme.example/v2.0"), "issuer", "GUID"},
		{issuer("entra", "https://sts.windows.net/"+tenant+"/"), "issuer", "not a v2.0 issuer"},
		{issuer("entra", "https://login.cloud.example/"+tenant+"/v2.0"), "graph_url", "no cloud"},

		{`issuer:"https://idp.acme.example" client_secret:"s"`, "client_id", "is missing"},
		{`issuer:"https://idp.acme.example" client_id:"emas"`, "client_secret", "is missing"},
		{entraIssuer + `client_id:"emas"`, "client_secret", "client_certificate"},
		{entraIssuer + `client_id:"emas" client_secret:"` + tenant + `"`, "client_secret", "Secret ID"},
		{entraIssuer + `client_id:"emas" client_certificate:"emas.pem"`, "client_certificate", "not a file name"},
		{entra + `client_certificate:"x"`, "client_certificate", "remove one"},
		{entra + `graph_url:"http://graph.example"`, "graph_url", "must use https"},
		{entra + `graph_url:"https://graph.microsoft.com/v1.0"`, "graph_url", "write https://graph.microsoft.com"},
		{oidc + `client_certificate:"x"`, "client_certificate", "only for type: entra"},
		{oidc + `graph_url:"https://graph.microsoft.com"`, "graph_url", "only for type: entra"},
		{oidc + `custom_signing_key:true`, "custom_signing_key", "only for type: entra"},

		{oidc + `scopes:["email"]`, "scopes", "lacks openid"},
		{oidc + `scopes:["openid","email profile"]`, "scopes[1]", "not one scope"},
		{entra + `scopes:["openid"]`, "scopes", "lacks profile"},
		{entra + `scopes:["openid","profile","groups"]`, "scopes[2]", "no groups scope"},
		{oidc + `domains:["@acme.example"]`, "domains[0]", "not a domain"},
	} {
		cfg := new(configv1.IdentityProvider)
		if err := prototext.Unmarshal([]byte(c.config), cfg); err != nil {
			t.Fatal(err)
		}
		var problems problem.List
		idp.Check(cfg, "p", &problems)
		valid := c.field == ""
		if valid && len(problems) > 0 ||
			!valid && (len(problems) != 1 || problems[0].Path != "p."+c.field || !strings.Contains(problems[0].Message, c.text)) {
			t.Errorf("%s\ngot  %v\nwant %s: %s", c.config, problems.Err(), c.field, c.text)
		}
		if _, err := idp.New(cfg, callbackURL, nil); (err == nil) != valid {
			t.Errorf("%s\nNew returned %v", c.config, err)
		}
	}
}

func TestNationalClouds(t *testing.T) {
	for login, want := range map[string]string{
		"login.microsoftonline.com":        "https://graph.microsoft.com",
		"login.microsoftonline.us":         "https://graph.microsoft.us",
		"login.partner.microsoftonline.cn": "https://microsoftgraph.chinacloudapi.cn",
	} {
		cfg := &configv1.IdentityProvider{Issuer: "https://" + login + "/" + tenant + "/v2.0"}
		if got := idp.GraphURL(cfg); got != want {
			t.Errorf("%s has Graph at %q, want %s", login, got, want)
		}
	}
}

func TestNames(t *testing.T) {
	f := start(t, plain, func(cfg *configv1.IdentityProvider) { cfg.Domains = []string{"Acme.example"} })
	if f.Name() != "corp" || f.Title() != "corp" || !slices.Equal(f.Domains(), []string{"acme.example"}) {
		t.Errorf("got %q, %q, %q", f.Name(), f.Title(), f.Domains())
	}
	cfg := proto.CloneOf(f.cfg)
	cfg.Title = "Acme staff"
	if p, err := idp.New(cfg, callbackURL, nil); err != nil || p.Title() != cfg.Title {
		t.Errorf("the title is not %q (%v)", cfg.Title, err)
	}
}
