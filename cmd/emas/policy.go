package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/emas/emas/internal/adminclient"
	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/yamlfile"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

func init() { commands = append(commands, (*cli).policyCommand) }

func (c *cli) policyCommand() *cobra.Command {
	return group("policy", "Check, apply and read the policy",
		&cobra.Command{
			Use: "apply FILE", Short: "Put a policy in force", Args: takes(1, 1),
			Long:    "Put a policy in force. A file with a fault or a failing test changes nothing.\nAccess tokens that the new policy takes something from end at once.",
			Example: "  emas policy apply policy.yaml",
			RunE:    c.admin(c.applyPolicy),
		},
		&cobra.Command{
			Use: "test FILE", Short: "Check a policy and run its tests, with no server", Args: takes(1, 1),
			Example: "  emas policy test policy.yaml",
			RunE:    c.testPolicy,
		},
		&cobra.Command{
			Use: "get", Short: "Print the policy in force", Args: takes(0, 0),
			Example: "  emas policy get > policy.yaml",
			RunE:    c.admin(c.getPolicy),
		},
	)
}

func readPolicy(file string) (*policyv1.Policy, *yamlfile.Source, error) {
	doc := &policyv1.Policy{}
	source, err := yamlfile.Read(file, doc, yamlfile.Options{})
	return doc, source, err
}

func (c *cli) applyPolicy(ctx context.Context, api *adminclient.Client, args []string) error {
	doc, source, err := readPolicy(args[0])
	if err != nil {
		return err
	}
	// An empty file is more often a failed export than a wish.
	if len(doc.Roles) == 0 {
		current, err := api.GetPolicy(ctx, &adminv1.GetPolicyRequest{})
		if err == nil && len(current.Policy.GetRoles()) > 0 {
			err = c.confirm(args[0] + " has no roles, so everyone would lose all access")
		}
		if err != nil {
			return err
		}
	}
	applied, err := api.ApplyPolicy(ctx, &adminv1.ApplyPolicyRequest{Policy: doc})
	if err != nil {
		return source.Locate(adminclient.Problems(err))
	}
	return c.show(applied, func() {
		if !applied.Changed {
			say(fmt.Sprintf("No change: this is version %d, which is in force.", applied.Version))
			return
		}
		say(fmt.Sprintf("Applied version %d: %s.", applied.Version, summarize(doc)))
		if applied.Narrowed {
			say("It takes access away. The access tokens affected have ended; clients that still have access will refresh.")
		}
	})
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

func summarize(doc *policyv1.Policy) string {
	return list([]string{
		count(len(doc.Servers), "server"), count(len(doc.Clients), "client"), count(len(doc.Roles), "role"), count(len(doc.Tests), "test") + " passed",
	})
}

func (c *cli) testPolicy(_ *cobra.Command, args []string) error {
	doc, source, err := readPolicy(args[0])
	if err != nil {
		return err
	}
	if err := policy.Check(doc, policy.Deployment{}); err != nil {
		return source.Locate(err)
	}
	if c.json {
		return printJSON(map[string]int{"tests_passed": len(doc.Tests)})
	}
	say(args[0] + " is sound: " + summarize(doc) + ".")
	return nil
}

func (c *cli) getPolicy(ctx context.Context, api *adminclient.Client, _ []string) error {
	current, err := api.GetPolicy(ctx, &adminv1.GetPolicyRequest{})
	if err != nil {
		return err
	}
	if current.Version == 0 {
		return fmt.Errorf("there is no policy yet; apply one with `emas policy apply policy.yaml`")
	}
	text, err := yamlfile.Encode(current.Policy)
	if err != nil {
		return err
	}
	return c.show(current, func() { fmt.Fprintf(os.Stdout, "# Version %d\n%s", current.Version, text) })
}
