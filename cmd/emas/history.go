package main

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/emas/emas/internal/adminclient"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

func (c *cli) historyCommand() *cobra.Command {
	request := &adminv1.ListPolicyVersionsRequest{PageSize: 1000}
	return &cobra.Command{
		Use: "history", Short: "List the policy's versions, newest first", Args: takes(0, 0),
		Example: "  emas policy history",
		RunE: c.admin(func(ctx context.Context, api *adminclient.Client, _ []string) error {
			all, err := allPages(ctx, api.ListPolicyVersions, request, &request.PageToken)
			if err != nil {
				return err
			}
			return c.show(all, func() {
				rows := [][]string{{"VERSION", "APPLIED", "BY", "MESSAGE", "EDITS"}}
				for _, v := range all.Versions {
					rows = append(rows, []string{fmt.Sprint(v.Version), when(v.Time), cmp.Or(v.Email, v.Actor), v.Message, strings.Join(v.Edits, "; ")})
				}
				tableOr(rows, "No policy has been applied yet.")
			})
		}),
	}
}

func (c *cli) rollbackCommand() *cobra.Command {
	return &cobra.Command{
		Use: "rollback [VERSION]", Short: "Apply an earlier version again, as a new one", Args: takes(0, 1),
		Long:    "Apply an earlier version again, as a new one, after showing its plan.\nThe default is the version before the one in force.",
		Example: "  emas policy rollback\n  emas policy rollback 7 --yes",
		RunE:    c.admin(c.rollBack),
	}
}

func (c *cli) rollBack(ctx context.Context, api *adminclient.Client, args []string) error {
	version, err := earlierVersion(ctx, api, args)
	if err != nil {
		return err
	}
	earlier, err := api.GetPolicy(ctx, &adminv1.GetPolicyRequest{Version: version})
	if err != nil {
		return err
	}
	plan, err := api.PlanPolicy(ctx, &adminv1.PlanPolicyRequest{Policy: earlier.Policy})
	if err != nil {
		return fmt.Errorf("cannot go back to version %d: %w", version, err)
	}
	if len(plan.Edits) > 0 {
		if !c.json {
			printPlan(plan)
		}
		if err := c.confirm(fmt.Sprintf("this goes back to version %d", version)); err != nil {
			return err
		}
	}
	done, err := api.RollbackPolicy(ctx, &adminv1.RollbackPolicyRequest{Version: version, BaseVersion: &plan.BaseVersion})
	if err != nil {
		return err
	}
	return c.showApplied(done.Applied, earlier.Policy)
}

func earlierVersion(ctx context.Context, api *adminclient.Client, args []string) (uint32, error) {
	if len(args) == 1 {
		version, err := strconv.ParseUint(args[0], 10, 32)
		if err != nil || version == 0 {
			return 0, fmt.Errorf("%q is not a version; `emas policy history` lists them", args[0])
		}
		return uint32(version), nil
	}
	current, err := api.GetPolicy(ctx, &adminv1.GetPolicyRequest{})
	if err == nil && current.Version < 2 {
		err = fmt.Errorf("there is no version before %d", current.Version)
	}
	return current.GetVersion() - 1, err
}
