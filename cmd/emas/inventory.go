package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/spf13/cobra"

	"github.com/emas/emas/internal/adminclient"
	"github.com/emas/emas/internal/inventory"
	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/textfile"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

func (c *cli) inventoryCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "inventory", Short: "Say which servers an agent or person can reach, and has reached", Args: takes(0, 0),
		Example: "  emas inventory --agent claude-code\n  emas inventory --user dana@acme.example",
	}
	request := &adminv1.GetInventoryRequest{}
	cmd.Flags().StringVar(&request.Agent, "agent", "", "a client's `name` in policy")
	cmd.Flags().StringVar(&request.User, "user", "", "a person's email, employee number or id")
	cmd.RunE = c.admin(func(ctx context.Context, api *adminclient.Client, _ []string) error {
		found, err := api.GetInventory(ctx, request)
		if err != nil {
			return err
		}
		return c.show(found, func() {
			for _, reach := range found.Servers {
				printReach(reach)
			}
			if len(found.Servers) == 0 {
				say("No server can be reached, and no guard has reported that one was.")
			}
			if found.Caveat != "" {
				note("Note: " + found.Caveat + ".")
			}
			if found.Truncated {
				note("There is more use than is shown; add --user to narrow it.")
			}
		})
	})
	cmd.AddCommand(c.scanCommand())
	return cmd
}

func printReach(r *adminv1.Reach) {
	attested := func(value string) string {
		if value == "" {
			return "no evidence"
		}
		return value + " (attested)"
	}
	access := "no longer"
	if len(r.Scopes) > 0 {
		access = fmt.Sprintf("%s; by the roles %s; through %s", list(r.Scopes), list(r.Roles), list(r.Clients))
	}
	rows := [][]string{
		{"  can reach:", access}, {"  and onward:", list(r.Onward)},
		{"  transport:", attested(r.Transport)}, {"  server runs as:", attested(r.ExecutionIdentity)},
	}
	for _, v := range r.Visits {
		rows = append(rows, []string{"  has reached:", fmt.Sprintf("as %s through %s, last at %s; requests: %d; tools: %s",
			cmp.Or(v.Email, v.Subject), v.ClientId, when(v.Last), v.Requests, cmp.Or(list(v.Tools), "none"))})
	}
	switch {
	case r.ReportedSince == nil:
		rows = append(rows, []string{"  has reached:", "no evidence, because no guard reports"})
	case r.Incomplete:
		rows = append(rows, []string{"  has reached:", "some use was not recorded, because a limit was reached"})
	case len(r.Visits) == 0:
		rows = append(rows, []string{"  has reached:", "no use reported since " + when(r.ReportedSince)})
	}
	say(r.Server + "  " + r.Resource)
	facts(rows...)
}

func (c *cli) scanCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "scan FILE...", Short: "List the local and unregistered servers, and pasted keys, in MCP clients' config files", Args: takes(1, math.MaxInt),
		Example: "  emas inventory scan ~/.claude.json .vscode/mcp.json ~/.codex/config.toml\n  emas inventory scan --policy policy.yaml .cursor/mcp.json",
	}
	policyFile := cmd.Flags().String("policy", "", "compare with this `file`, and do not ask emas")
	cmd.RunE = func(cmd *cobra.Command, files []string) error {
		if *policyFile != "" {
			doc, _, err := readPolicy(*policyFile)
			if err != nil {
				return err
			}
			return c.scan(files, doc)
		}
		return c.admin(func(ctx context.Context, api *adminclient.Client, files []string) error {
			current, err := api.GetPolicy(ctx, &adminv1.GetPolicyRequest{})
			if err != nil {
				return err
			}
			return c.scan(files, cmp.Or(current.Policy, &policyv1.Policy{}))
		})(cmd, files)
	}
	return cmd
}

// scan lists what it can read, and then fails for the files that it could not.
func (c *cli) scan(files []string, doc *policyv1.Policy) error {
	var found []inventory.Server
	var faults []error
	known := policy.Compile(doc, "")
	for _, file := range files {
		var servers []inventory.Server
		text, err := textfile.Read(file, inventory.MaxSize)
		if err == nil {
			servers, err = inventory.Scan(file, text, known)
		}
		if err == nil && len(servers) == 0 {
			note(file + " lists no MCP server.")
		}
		found, faults = append(found, servers...), append(faults, err)
	}
	if c.json {
		faults = append(faults, printJSON(map[string][]inventory.Server{"servers": found}))
	} else if len(found) > 0 {
		rows := [][]string{{"SERVER", "KIND", "TARGET", "PASTED KEYS", "FILE", "PROJECT"}}
		for _, s := range found {
			rows = append(rows, []string{s.Name, s.Kind, s.Target, cmp.Or(list(s.Keys), "-"), s.File, s.Project})
		}
		table(rows)
	}
	return errors.Join(faults...)
}
