package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/emas/emas/internal/adminclient"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

func init() { commands = append(commands, (*cli).explainCommand) }

func (c *cli) explainCommand() *cobra.Command {
	request := &adminv1.GetEventRequest{}
	cmd := &cobra.Command{
		Use: "explain --ref ID", Short: "Give the full reason for a refusal", Args: takes(0, 0),
		Example: "  emas explain --ref 7KQ2M4XA9TBC3D",
		RunE: c.admin(func(ctx context.Context, api *adminclient.Client, _ []string) error {
			found, err := api.GetEvent(ctx, request)
			if err != nil {
				return err
			}
			return c.show(found, func() {
				e := found.Event
				facts(
					[]string{"Event", e.Type}, []string{"Time", when(e.Time)}, []string{"Actor", e.Actor}, []string{"Address", e.Address},
					[]string{"Person", e.Person}, []string{"Email", e.Email}, []string{"Client", e.Client}, []string{"Server", e.Server},
					[]string{"Grant type", e.GrantType}, []string{"Grant", e.Grant}, []string{"Asked for", list(e.Asked)},
					[]string{"Granted", list(e.Granted)}, []string{"Roles", list(e.Roles)}, []string{"Error", e.Error}, []string{"Reason", e.Reason},
				)
			})
		}),
	}
	cmd.Flags().StringVar(&request.Ref, "ref", "", "the reference on a refusal page or in an error")
	_ = cmd.MarkFlagRequired("ref") // it has just been defined
	return cmd
}
