package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/emas/emas/internal/adminclient"
	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/problem"
	"github.com/emas/emas/internal/yamlfile"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

const aboutFile = "FILE may be a folder of .yaml files."

func (c *cli) policyCommand() *cobra.Command {
	return group("policy", "Check, plan, apply and read the policy",
		c.applyCommand(), c.planCommand(), c.testPolicyCommand(), c.getPolicyCommand(), c.historyCommand(), c.rollbackCommand())
}

func readPolicy(file string) (*policyv1.Policy, *yamlfile.Folder, error) {
	doc := &policyv1.Policy{}
	source, err := yamlfile.ReadFolder(file, doc)
	return doc, source, err
}

func (c *cli) applyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "apply FILE", Short: "Put a policy in force", Args: takes(1, 1),
		Long:    "Put a policy in force. A file with a fault or a failing test changes nothing.\nAccess tokens that the new policy takes something from end at once.\n" + aboutFile,
		Example: "  emas policy apply policy.yaml\n  emas policy apply policy/ --base-version 7 --message \"add the wiki\"",
	}
	request := &adminv1.ApplyPolicyRequest{}
	cmd.Flags().StringVarP(&request.Message, "message", "m", "", "why, for the history")
	base := cmd.Flags().Uint32("base-version", 0, "fail unless this `version`, which plan prints, is still in force")
	cmd.RunE = c.admin(func(ctx context.Context, api *adminclient.Client, args []string) error {
		if cmd.Flags().Changed("base-version") {
			request.BaseVersion = base
		}
		return c.applyPolicy(ctx, api, args[0], request)
	})
	return cmd
}

func (c *cli) applyPolicy(ctx context.Context, api *adminclient.Client, file string, request *adminv1.ApplyPolicyRequest) error {
	doc, source, err := readPolicy(file)
	if err != nil {
		return err
	}
	// An empty file is more often a failed export than a wish.
	if len(doc.Roles) == 0 {
		current, err := api.GetPolicy(ctx, &adminv1.GetPolicyRequest{})
		if err == nil && len(current.Policy.GetRoles()) > 0 {
			err = c.confirm(file + " has no roles, so everyone would lose all access")
		}
		if err != nil {
			return err
		}
	}
	request.Policy = doc
	applied, err := api.ApplyPolicy(ctx, request)
	if err != nil {
		return source.Locate(adminclient.Problems(err))
	}
	return c.showApplied(applied, doc)
}

func (c *cli) showApplied(applied *adminv1.ApplyPolicyResponse, doc *policyv1.Policy) error {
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

func (c *cli) testPolicyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "test FILE", Short: "Check a policy and run its tests, with no server", Args: takes(1, 1),
		Long:    "Check a policy and run its tests, with no server. It warns of an unused role, a scope\nthat nobody can get, and a wildcard that would take in future tools.\n" + aboutFile,
		Example: "  emas policy test policy.yaml\n  emas policy test policy/ --strict",
	}
	strict := cmd.Flags().Bool("strict", false, "fail if there is a warning")
	cmd.RunE = func(_ *cobra.Command, args []string) error { return c.testPolicy(args[0], *strict) }
	return cmd
}

func (c *cli) testPolicy(file string, strict bool) error {
	doc, source, err := readPolicy(file)
	if err != nil {
		return err
	}
	if err := policy.Check(doc, policy.Deployment{}); err != nil {
		return source.Locate(err)
	}
	warnings := warn(source, policy.Compile(doc, "").Warnings())
	switch {
	case strict && len(warnings) > 0:
		return fmt.Errorf("%s has warnings, and --strict allows none", file)
	case c.json:
		return printJSON(struct {
			Passed   int      `json:"tests_passed"`
			Warnings []string `json:"warnings,omitempty"`
		}{len(doc.Tests), warnings})
	}
	say(file + " is sound: " + summarize(doc) + ".")
	return nil
}

// warn prints each warning with its file and line, and returns them.
func warn(source *yamlfile.Folder, warnings problem.List) []string {
	if len(warnings) == 0 {
		return nil
	}
	lines := strings.Split(source.Locate(warnings).Error(), "\n")
	for _, line := range lines {
		note("warning: " + line)
	}
	return lines
}

func (c *cli) getPolicyCommand() *cobra.Command {
	request := &adminv1.GetPolicyRequest{}
	cmd := &cobra.Command{
		Use: "get", Short: "Print the policy in force, or an earlier version", Args: takes(0, 0),
		Example: "  emas policy get > policy.yaml\n  emas policy get --version 7",
		RunE: c.admin(func(ctx context.Context, api *adminclient.Client, _ []string) error {
			return c.getPolicy(ctx, api, request)
		}),
	}
	cmd.Flags().Uint32Var(&request.Version, "version", 0, "a `version` from emas policy history")
	return cmd
}

func (c *cli) getPolicy(ctx context.Context, api *adminclient.Client, request *adminv1.GetPolicyRequest) error {
	current, err := api.GetPolicy(ctx, request)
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
