package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"connectrpc.com/connect"
	"github.com/spf13/cobra"

	"github.com/emas/emas/internal/adminclient"
	"github.com/emas/emas/internal/leaverfile"
	"github.com/emas/emas/internal/textfile"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

// An offboarding is the flags of `emas users offboard`.
type offboarding struct {
	*revocation
	file, at, dateOrder string
	dryRun              bool
}

func (c *cli) offboardCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "offboard USER | --file FILE", Short: "End all of a person's access, and refuse them from now on", Args: takes(0, 1),
		Long: "End all of a person's access, and refuse them from now on. " + aboutUser + "\n" +
			"A file is CSV with an email or employee_number column, and perhaps effective_at.\nIf a row is faulty, nothing is done.",
		Example: "  emas users offboard dana@acme.example --wait\n  emas users offboard 1042 --at 2027-01-31\n  emas users offboard --file leavers.csv --dry-run",
	}
	o := &offboarding{revocation: c.revocation(cmd)}
	cmd.Flags().StringVar(&o.file, "file", "", "a CSV `file` of leavers")
	cmd.Flags().StringVar(&o.at, "at", "", "the `date`, with or without a time, at which USER leaves (default now)")
	cmd.Flags().StringVar(&o.dateOrder, "date-order", "", "dmy or mdy, for dates such as 03/04/2027")
	cmd.Flags().BoolVar(&o.dryRun, "dry-run", false, "only say what would happen")
	cmd.MarkFlagsMutuallyExclusive("file", "at")
	cmd.RunE = c.admin(func(ctx context.Context, api *adminclient.Client, args []string) error {
		switch {
		case (len(args) == 0) == (o.file == ""):
			return errors.New("give either USER or --file FILE")
		case o.file != "":
			return o.fromFile(ctx, api)
		}
		return o.person(ctx, api, args[0])
	})
	return cmd
}

func (o *offboarding) person(ctx context.Context, api *adminclient.Client, user string) error {
	request := &adminv1.OffboardPersonRequest{User: user, Reason: o.reason, EffectiveAt: o.at, DateOrder: o.dateOrder, DryRun: o.dryRun, Remember: o.dryRun}
	done, err := api.OffboardPerson(ctx, request)
	if connect.CodeOf(err) == connect.CodeNotFound {
		// It may be a slip of the keyboard, which must not look like success.
		if err := o.confirm(fmt.Sprintf("nobody known has %q, so emas can only block whoever turns up with it", user)); err != nil {
			return err
		}
		request.Remember = true
		done, err = api.OffboardPerson(ctx, request)
	}
	if err != nil {
		return err
	}
	return o.finish(ctx, api, done, &done.Receipt)
}

func readTable(path string) (*leaverfile.Table, error) {
	text, err := textfile.Read(path, leaverfile.MaxSize)
	if err != nil {
		return nil, err
	}
	table, err := leaverfile.Parse(text)
	if err != nil {
		return nil, unusable(path, err)
	}
	return table, nil
}

func unusable(path string, err error) error {
	return fmt.Errorf("nothing in %s was applied:\n%w", path, err)
}

func (o *offboarding) fromFile(ctx context.Context, api *adminclient.Client) error {
	table, err := readTable(o.file)
	if err != nil {
		return err
	}
	if !table.HasDate && len(table.Unsure) > 0 {
		return unusable(o.file, fmt.Errorf("if the column %q has the exit dates, rename it effective_at; if everyone leaves now, remove it", table.Unsure[0]))
	}
	request := &adminv1.OffboardRowsRequest{Reason: o.reason, DateOrder: o.dateOrder, File: filepath.Base(o.file), DryRun: o.dryRun || !o.yes}
	for _, row := range table.Rows {
		request.Rows = append(request.Rows, &adminv1.LeaverRow{Row: uint32(row.Line), Email: row.Email, EmployeeNumber: row.EmployeeNumber, EffectiveAt: row.Date})
	}
	done, err := api.OffboardRows(ctx, request)
	if err == nil && request.DryRun && !o.dryRun {
		if err := o.confirm("the file comes to " + tally(done.Receipt)); err != nil {
			return err
		}
		request.DryRun = false
		done, err = api.OffboardRows(ctx, request)
	}
	if connect.CodeOf(err) == connect.CodeInvalidArgument {
		return unusable(o.file, adminclient.Problems(err))
	} else if err != nil {
		return err
	}
	return o.finish(ctx, api, done, &done.Receipt)
}

func (c *cli) reinstateCommand() *cobra.Command {
	request := &adminv1.ReinstatePersonRequest{}
	cmd := &cobra.Command{
		Use: "reinstate USER", Short: "Lift every block on a person, who can then sign in afresh", Args: takes(1, 1),
		Long:    "Lift every block on a person, who can then sign in afresh. No old token works again.\n" + aboutUser,
		Example: `  emas users reinstate dana@acme.example --reason rehired`,
		RunE: c.admin(func(ctx context.Context, api *adminclient.Client, args []string) error {
			request.User = args[0]
			done, err := api.ReinstatePerson(ctx, request)
			if err != nil {
				return err
			}
			return c.show(done, func() { printOutcome(done.Receipt) })
		}),
	}
	reasonFlag(cmd, &request.Reason)
	return cmd
}
