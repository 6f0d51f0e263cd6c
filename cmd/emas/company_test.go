package main

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/emas/emas/internal/config"
	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/need"
	"github.com/emas/emas/internal/sandbox"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// A company is the deployment that a guide speaks of, on loopback.
type company struct {
	*emastest.Env
	t             *testing.T
	binary, guide string
	dir, home     string // dir has emas.yaml
	// nowhere is the proxy for every other host, so a guide's new address fails on this machine.
	nowhere   string
	addresses *strings.Replacer
	values    map[string]string // of the words in capitals
	variables []string
}

func startCompany(t *testing.T, binary, guide string) *company {
	c := &company{t: t, binary: binary, guide: guide, home: t.TempDir(), nowhere: "http://" + need.Addr(t)}
	c.Env = emastest.Start(t, emastest.Options{Configure: func(cfg *configv1.Config) {
		cfg.Outbound.Proxy = c.nowhere
		cfg.Webhooks = []*configv1.Webhook{{Name: "hr", Type: "bearer", Secret: webhookSecret}}
	}})
	policy, err := os.ReadFile("testdata/company.yaml")
	c.Must(err)
	c.Must(c.Apply(t.Context(), c.Expand(string(policy))))
	c.dir = filepath.Dir(c.ConfigFile)
	c.addresses = strings.NewReplacer(
		"https://auth.acme.example", c.Issuer, "https://emas-admin.acme.example", config.AdminURL(c.Config), "127.0.0.1:8444", c.Config.AdminListen,
		"https://mcp.acme.example/tickets", c.Tickets.URL, "http://127.0.0.1:3001/mcp", c.Tickets.URL, "127.0.0.1:8080", need.Addr(t),
	)
	c.values = map[string]string{"USER": emastest.Dana.Email, "DATE": "2150-01-31", "STATE": "blocked", "WEBHOOK": "hr", "HR-ID": "31042"}
	c.Flow(emastest.Dana).Tokens()
	return c
}

// A situation is what a guide takes for granted about a command.
type situation struct {
	prepare   func(*company)
	offline   bool                   // emas is stopped meanwhile
	elsewhere bool                   // it runs in an empty folder
	browse    func(*company, string) // it prints a URL to sign in at
	until     string                 // it runs until interrupted, and prints this first
	status    int                    // it may also exit with this, which means that it found differences
	diff      string                 // and then it has printed this, which no error does
}

// situations are by a command's name, or by all of its words.
var situations = map[string]situation{
	"audit tail":         {until: "consent.given"},
	"clients accept":     {prepare: named("agent")},
	"clients approve":    {prepare: (*company).editorDocument},
	"clients secret":     {prepare: named("nightly")},
	"contracts diff":     {prepare: func(c *company) { c.values["FILE"] = "tickets.json" }, status: 1, diff: "added: delete_ticket"},
	"curl":               {prepare: func(c *company) { c.variables = []string{"PLATFORM_JWT=" + c.MakeWorkload("nightly")} }},
	"demo --keep":        {until: "Ctrl-C"},
	"explain":            {prepare: (*company).refusal},
	"gateway":            {prepare: (*company).credential, until: "following the feed"},
	"grants revoke":      {prepare: func(c *company) { c.values["ID"] = c.Claims(c.Flow(emastest.Sam).Tokens().AccessToken).Grant }},
	"idp test":           {browse: (*company).visit},
	"init":               {elsewhere: true},
	"inventory":          {prepare: named("claude-code")},
	"inventory scan":     {prepare: func(c *company) { c.write("FILE...", "mcp.json", `{"servers": {"files": {"command": "npx"}}}`) }},
	"keys rotate-master": {prepare: (*company).nextMasterKey},
	"leavers alias":      {prepare: func(c *company) { c.write("FILE", "people.csv", "hr_id,email\n31055,sam@acme.example\n") }},
	"leavers cancel":     {prepare: (*company).leaver},
	"leavers undo":       {prepare: (*company).leaver},
	"login":              {prepare: (*company).owner, browse: (*company).approve},
	"policy plan":        {status: 2},
	"policy test":        {prepare: (*company).policyFiles},
	"policy apply":       {prepare: (*company).seventhVersion},
	"receipts show":      {prepare: func(c *company) { c.leaver(); c.values["ID"] = c.values["RECEIPT"] }},
	"restore":            {prepare: func(c *company) { c.Must(os.Remove(filepath.Join(c.Config.DataDir, "emas.db"))) }, offline: true},
	"revoke":             {prepare: named("agent")},
	"serve":              {offline: true, until: "serving"},
	"servers credential": {prepare: named("tickets")},
	"servers import":     {prepare: (*company).upstream},
	"users offboard":     {prepare: func(c *company) { c.write("FILE", "leavers.csv", c.block("csv")) }},
}

func named(name string) func(*company) { return func(c *company) { c.values["NAME"] = name } }

// block returns the guide's first block in a language.
func (c *company) block(language string) string {
	_, rest, _ := strings.Cut(c.guide, "```"+language+"\n")
	text, _, _ := strings.Cut(rest, "```")
	return c.addresses.Replace(text)
}

// write makes the file that a word stands for.
func (c *company) write(word, name, text string) {
	c.values[word] = name
	c.Must(os.MkdirAll(filepath.Dir(filepath.Join(c.dir, name)), 0o700))
	c.Must(os.WriteFile(filepath.Join(c.dir, name), []byte(text), 0o600))
}

func (c *company) policyFiles() {
	c.write("FILE", "policy/support.yaml", c.block("yaml"))
	c.write("FILE", "policy/finance.yaml", "roles: [{name: finance, members: [{idp: corp, groups: [finance-team]}]}]")
	c.write("FILE", "policy.yaml", c.block("yaml"))
}

func (c *company) seventhVersion() {
	current, err := c.Admin.GetPolicy(c.t.Context(), &adminv1.GetPolicyRequest{})
	c.Must(err)
	// The guide applies a file first, which is the third version.
	for version := current.Version; version >= 3 && version < 7; version++ {
		c.EditPolicy(func(p *policyv1.Policy) { p.Roles[0].Description += "." })
	}
}

func (c *company) refusal() {
	ref := c.Flow(emastest.Noor).Open().Text("ref")
	c.values["ID"], c.values["7KQ2M4XA9TBC3D"] = ref, ref
}

func (c *company) leaver() {
	done, err := c.Admin.OffboardPerson(c.t.Context(), &adminv1.OffboardPersonRequest{User: emastest.Dana.Email})
	c.Must(err)
	blocked, err := c.Admin.ListLeavers(c.t.Context(), &adminv1.ListLeaversRequest{State: "blocked"})
	c.Must(err)
	c.values["RECEIPT"], c.values["ID"] = done.Receipt.Id, blocked.Leavers[0].Id
}

func (c *company) credential() {
	_, secret := c.ServerCredential("tickets")
	c.values["EMAS_CLIENT_SECRET=..."] = "EMAS_CLIENT_SECRET=" + secret
}

func (c *company) upstream() {
	c.values["URL"], c.values["NAME"] = c.Tickets.URL, "desk"
	c.variables = []string{"EMAS_UPSTREAM_AUTHORIZATION=Bearer " + c.Flow(emastest.Dana).Tokens().AccessToken}
}

func (c *company) editorDocument() {
	const id = "https://zed.dev/oauth/client-metadata.json"
	c.Web.Publish(id, `{"client_id": "`+id+`", "client_name": "Editor", "redirect_uris": ["http://127.0.0.1/callback"], "token_endpoint_auth_method": "none"}`)
}

func (c *company) nextMasterKey() {
	c.Reconfigure(func(cfg *configv1.Config) {
		cfg.Keys = &configv1.Keys{NextMasterKey: "dGhlIG5leHQgbWFzdGVyIGtleSBvZiB0aGUgdGVzdHM="}
	})
}

func (c *company) owner() {
	c.EditPolicy(func(p *policyv1.Policy) {
		p.Roles = append(p.Roles, &policyv1.Role{
			Name: "owners", Members: []*policyv1.Member{{Idp: "corp", Users: []string{"dana"}}},
			Access: []*policyv1.Access{{Server: "emas", Scopes: []string{"owner"}, Clients: []string{"emas-cli"}}},
		})
	})
}

func (c *company) visit(address string) {
	_, err := sandbox.NewBrowser("dana").Open(c.t.Context(), address)
	c.Must(err)
}

func (c *company) approve(address string) {
	back, err := sandbox.NewBrowser("dana").Authorize(c.t.Context(), address)
	c.Must(err)
	_, err = sandbox.Do(c.t.Context(), http.MethodGet, back.String(), "")
	c.Must(err)
}
