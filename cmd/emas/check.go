package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/emas/emas/internal/adminclient"
	"github.com/emas/emas/internal/finding"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

func (c *cli) checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "check SERVER", Short: "Test a server's authorization from outside, calling no tool", Args: takes(1, 1),
		Example: "  emas check tickets\n  emas check tickets --strict --json",
	}
	strict := cmd.Flags().Bool("strict", false, "fail on warnings too")
	patience := cmd.Flags().Duration("patience", 5*time.Second, "how long the server may take to refuse a revoked token")
	cmd.RunE = c.admin(func(ctx context.Context, api *adminclient.Client, args []string) error {
		result, err := api.CheckServer(ctx, &adminv1.CheckServerRequest{Server: args[0], Patience: durationpb.New(*patience)})
		if err != nil {
			return err
		}
		var rows [][]string
		counts := map[string]int{}
		for _, f := range result.Findings {
			counts[f.Status]++
			if rows = append(rows, []string{finding.Label(f.Status), finding.Label(f.Topic), f.Detail}); f.Fix != "" {
				rows = append(rows, []string{"", "", "fix: " + f.Fix})
			}
		}
		summary := fmt.Sprintf("%s: %d passed, %d failed, %d warned, %d with no evidence",
			args[0], counts[finding.Pass], counts[finding.Fail], counts[finding.Warn], counts[finding.NoEvidence])
		if err := c.show(result, func() { table(rows) }); err != nil {
			return err
		}
		if counts[finding.Fail] > 0 || *strict && counts[finding.Warn] > 0 {
			return errors.New(summary)
		}
		note(summary)
		return nil
	})
	return cmd
}
