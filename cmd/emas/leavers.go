package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/emas/emas/internal/adminclient"
	"github.com/emas/emas/internal/receipt"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

func (c *cli) leaversCommand() *cobra.Command {
	return group("leavers", "See scheduled and unmatched leavers, and take reports back",
		&cobra.Command{
			Use: "list [scheduled|unmatched|blocked]", Short: "List the scheduled and the unmatched leavers, or those in one state", Args: takes(0, 1),
			Example: "  emas leavers list\n  emas leavers list blocked",
			RunE:    c.admin(c.listLeavers),
		},
		c.cancelLeaverCommand(), c.undoLeaversCommand(), c.aliasCommand(),
	)
}

func (c *cli) listLeavers(ctx context.Context, api *adminclient.Client, states []string) error {
	if len(states) == 0 {
		states = []string{receipt.Scheduled, receipt.Unmatched}
	}
	all := &adminv1.ListLeaversResponse{}
	for _, state := range states {
		request := &adminv1.ListLeaversRequest{State: state, PageSize: 1000}
		found, err := allPages(ctx, api.ListLeavers, request, &request.PageToken)
		if err != nil {
			return err
		}
		all.Leavers = append(all.Leavers, found.Leavers...)
	}
	return c.show(all, func() {
		rows := [][]string{{"ID", "STATE", "WHO", "EFFECTIVE", "SOURCE", "RECEIPT"}}
		for _, l := range all.Leavers {
			rows = append(rows, []string{l.Id, l.State, l.Who, when(l.Effective), l.Source, l.Receipt})
		}
		tableOr(rows, "No leaver is "+strings.Join(states, " or ")+".")
	})
}

func (c *cli) withdraw(ctx context.Context, api *adminclient.Client, request *adminv1.WithdrawLeaversRequest) error {
	done, err := api.WithdrawLeavers(ctx, request)
	if err != nil {
		return err
	}
	return c.show(done, func() { printOutcome(done.Receipt) })
}

func (c *cli) cancelLeaverCommand() *cobra.Command {
	request := &adminv1.WithdrawLeaversRequest{}
	cmd := &cobra.Command{
		Use: "cancel ID", Short: "Take back one report, with any block that came of it", Args: takes(1, 1),
		Example: "  emas leavers cancel 5HNCYLBA7GQ4VJ",
		RunE: c.admin(func(ctx context.Context, api *adminclient.Client, args []string) error {
			request.Leaver = args[0]
			return c.withdraw(ctx, api, request)
		}),
	}
	reasonFlag(cmd, &request.Reason)
	return cmd
}

func (c *cli) undoLeaversCommand() *cobra.Command {
	request := &adminv1.WithdrawLeaversRequest{}
	var since time.Duration
	cmd := &cobra.Command{
		Use: "undo RECEIPT | --source SOURCE --since DURATION", Short: "Take back a whole batch of reports", Args: takes(0, 1),
		Long:    "Take back a whole batch of reports. Blocks from other reports stay, and no old token works again.",
		Example: "  emas leavers undo K3XW6TPRD5HNCY\n  emas leavers undo --source webhook:hr --since 2h --dry-run",
		RunE: c.admin(func(ctx context.Context, api *adminclient.Client, args []string) error {
			if request.Receipt = strings.Join(args, ""); since > 0 {
				request.Since = timestamppb.New(time.Now().Add(-since))
			}
			if !request.DryRun && !c.yes {
				request.DryRun = true
				plan, err := api.WithdrawLeavers(ctx, request)
				if err != nil {
					return err
				}
				if err := c.confirm("this comes to " + tally(plan.Receipt)); err != nil {
					return err
				}
				request.DryRun = false
			}
			return c.withdraw(ctx, api, request)
		}),
	}
	cmd.Flags().StringVar(&request.Source, "source", "", "as receipts name it, such as webhook:hr")
	cmd.Flags().DurationVar(&since, "since", 0, "how far back, such as 2h")
	cmd.Flags().BoolVar(&request.DryRun, "dry-run", false, "only say what would happen")
	cmd.MarkFlagsRequiredTogether("source", "since")
	reasonFlag(cmd, &request.Reason)
	return cmd
}

func (c *cli) aliasCommand() *cobra.Command {
	var file string
	cmd := &cobra.Command{
		Use: "alias WEBHOOK (HR-ID USER | --file FILE)", Short: "Say whom an HR system means by its own id", Args: takes(1, 3),
		Long:    "Say whom an HR system means by its own id. " + aboutUser + "\nA file is CSV with an hr_id column, and an email or employee_number column.",
		Example: "  emas leavers alias hr 3100000000000001042 dana@acme.example\n  emas leavers alias hr --file employees.csv",
		RunE: c.admin(func(ctx context.Context, api *adminclient.Client, args []string) error {
			aliases, err := readAliases(file, args[1:])
			if err != nil {
				return err
			}
			done, err := api.SetAliases(ctx, &adminv1.SetAliasesRequest{Webhook: args[0], Aliases: aliases})
			if err != nil {
				return err
			}
			return c.show(done, func() {
				if say(fmt.Sprintf("Aliases set: %d.", len(aliases))); done.Receipt != nil {
					printOutcome(done.Receipt)
				}
			})
		}),
	}
	cmd.Flags().StringVar(&file, "file", "", "a CSV `file` of aliases")
	return cmd
}

func readAliases(file string, args []string) (aliases []*adminv1.Alias, err error) {
	switch {
	case file == "" && len(args) == 2:
		return []*adminv1.Alias{{HrId: args[0], User: args[1]}}, nil
	case file == "" || len(args) > 0:
		return nil, errors.New("give either HR-ID and USER, or --file FILE")
	}
	table, err := readTable(file)
	if err != nil {
		return nil, err
	}
	for _, row := range table.Rows {
		if row.HRID == "" {
			return nil, unusable(file, fmt.Errorf("row %d has nothing under the heading hr_id", row.Line))
		}
		aliases = append(aliases, &adminv1.Alias{HrId: row.HRID, User: cmp.Or(row.Email, row.EmployeeNumber)})
	}
	return aliases, nil
}
