// Package demo is `emas demo`: a deployment on loopback, and a tour of it in
// which every step is a real exchange whose outcome is checked.
package demo

import (
	"context"
	_ "embed"
	"fmt"
	"os"

	"github.com/emas/emas/idp/idptest"
	"github.com/emas/emas/internal/sandbox"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

//go:embed policy.yaml
var policy string

// The sample company's people.
var (
	dana = idptest.User{Subject: "dana", Email: "dana@acme.example", Name: "Dana Example", EmployeeNumber: "1042", Groups: []string{"support-team"}}
	noor = idptest.User{Subject: "noor", Email: "noor@acme.example", Name: "Noor Example", EmployeeNumber: "1077", Groups: []string{"finance-team", "emas-admins"}}
)

// A Demo is the running deployment.
type Demo struct {
	*sandbox.Sandbox
	Servers []*sandbox.MCPServer

	tickets, wiki, payroll *sandbox.MCPServer
	agentID                string
}

// Start starts the deployment, with its files in dir.
func Start(ctx context.Context, dir string) (*Demo, error) {
	box, err := sandbox.Start(ctx, sandbox.Options{
		Dir: dir, IdP: idptest.Options{Users: []idptest.User{dana, noor}}, Configure: configure,
	})
	if err != nil {
		return nil, err
	}
	d := &Demo{Sandbox: box, agentID: box.Web.URL + "/agent.json"}
	if err := d.furnish(ctx); err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

func configure(cfg *configv1.Config) {
	cfg.IdentityProviders[0].AcceptIdJag = true
	configureOffboarding(cfg)
}

func (d *Demo) furnish(ctx context.Context) (err error) {
	d.Web.Publish(d.agentID, fmt.Sprintf(`{"client_id": %q, "client_name": "Sample Agent", "redirect_uris": ["http://localhost/callback"],
		"grant_types": ["authorization_code", "refresh_token"], "token_endpoint_auth_method": "none"}`, d.agentID))
	if d.tickets, err = d.AddMCPServer("tickets", "search_tickets", "create_ticket"); err != nil {
		return err
	}
	if d.wiki, err = d.AddMCPServer("wiki", "search_wiki"); err != nil {
		return err
	}
	if d.payroll, err = d.AddMCPServer("payroll", "list_salaries"); err != nil {
		return err
	}
	d.Servers = []*sandbox.MCPServer{d.tickets, d.wiki, d.payroll}
	urls := map[string]string{"agent": d.agentID}
	for _, server := range d.Servers {
		urls[server.Name] = server.URL
	}
	if err := d.Apply(ctx, os.Expand(policy, func(name string) string { return urls[name] })); err != nil {
		return err
	}
	for _, server := range d.Servers {
		if err := server.Serve(ctx); err != nil {
			return err
		}
	}
	return nil
}
