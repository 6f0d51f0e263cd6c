package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/emas/emas/internal/adminclient"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

// errChanges is no failure: it makes the exit status 2, with nothing more said.
var errChanges = errors.New("the plan has changes")

func (c *cli) planCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "plan FILE", Short: "Show who would gain and lose what, and change nothing", Args: takes(1, 1),
		Long:    "Show who would gain and lose what, and change nothing. " + aboutFile + "\nThe exit status is 0 for no change, 2 for changes and 1 for an error.",
		Example: "  emas policy plan policy.yaml\n  emas policy plan policy/ --json",
	}
	exact := cmd.Flags().Bool("exact", false, "count the grants that would end even if over 1000 people lose something")
	cmd.RunE = c.admin(func(ctx context.Context, api *adminclient.Client, args []string) error {
		doc, source, err := readPolicy(args[0])
		if err != nil {
			return err
		}
		done := progress("Comparing")
		plan, err := api.PlanPolicy(ctx, &adminv1.PlanPolicyRequest{Policy: doc, Exact: *exact})
		if done(); err != nil {
			return source.Locate(adminclient.Problems(err))
		}
		warn(source, adminclient.ProblemList(plan.Warnings))
		if err := c.show(plan, func() { printPlan(plan) }); err != nil || len(plan.Edits) == 0 {
			return err
		}
		return errChanges
	})
	return cmd
}

func printPlan(plan *adminv1.PlanPolicyResponse) {
	if len(plan.Edits) == 0 {
		say(fmt.Sprintf("No change from version %d, which is in force.", plan.BaseVersion))
		return
	}
	say(fmt.Sprintf("Compared with version %d, this would:", plan.BaseVersion))
	for _, edit := range plan.Edits {
		say("  " + edit)
	}
	for _, change := range plan.Changes {
		say("")
		say(fmt.Sprintf("On %s, through %s:", change.Server, list(change.Clients)))
		known := cmp.Or(andMore(change.Emails, change.People), "none")
		var reconnect string
		if change.Reconnect {
			reconnect = "their clients must sign in again"
		}
		facts([]string{"  Who", list(change.Members)}, []string{"  Known people", known},
			[]string{"  + Gain", list(change.Gains)}, []string{"  - Lose", list(change.Loses)}, []string{"  ! Reconnect", reconnect})
	}
	say("")
	say("Plan: " + planTotals(plan) + ".")
	if plan.ChangesAdmins {
		say("It changes who administers emas, so only an owner can apply it.")
	}
}

func planTotals(plan *adminv1.PlanPolicyResponse) string {
	grants := count(int(plan.GrantsEnding), "live grant")
	if plan.GrantsEstimated {
		grants = "about " + grants
	}
	return fmt.Sprintf("of the people known, %d would gain access and %d would lose some; %s would end", plan.PeopleGaining, plan.PeopleLosing, grants)
}

func andMore(first []string, total uint32) string {
	if more := int(total) - len(first); more > 0 {
		return fmt.Sprintf("%s and %d more", list(first), more)
	}
	return list(first)
}
