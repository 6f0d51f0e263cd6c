package main

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/emas/emas/internal/adminclient"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

func init() { commands = append(commands, (*cli).auditCommand) }

func (c *cli) auditCommand() *cobra.Command {
	request := &adminv1.ListEventsRequest{}
	list := &cobra.Command{
		Use: "list", Short: "List sign-ins, consents, refusals, revocations and admin actions, newest first", Args: takes(0, 0),
		Example: "  emas audit list --user dana@acme.example",
		RunE: c.admin(func(ctx context.Context, api *adminclient.Client, _ []string) error {
			page, err := api.ListEvents(ctx, request)
			if err != nil {
				return err
			}
			return c.show(page, func() {
				rows := [][]string{{"TIME", "REF", "EVENT", "WHO", "SERVER", "REASON"}}
				for _, e := range page.Events {
					rows = append(rows, []string{when(e.Time), e.Ref, e.Type, cmp.Or(e.Email, e.Person, e.Actor, e.Address), e.Server, e.Reason})
				}
				table(rows)
			})
		}),
	}
	list.Flags().StringVar(&request.User, "user", "", "only events about this person")
	list.Flags().StringVar(&request.Server, "server", "", "only events about this server")
	list.Flags().Uint32Var(&request.PageSize, "limit", 50, "how many events, up to 1000")
	return group("audit", "Read the audit log", list)
}
