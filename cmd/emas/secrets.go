package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/emas/emas/internal/adminclient"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

type newSecret interface {
	proto.Message
	GetClientId() string
	GetClientSecret() string
	GetEarlierExpire() *timestamppb.Timestamp
}

type secretMaker func(ctx context.Context, api *adminclient.Client, name string, overlap *durationpb.Duration) (newSecret, error)

func (c *cli) secretCommand(cmd *cobra.Command, create secretMaker) *cobra.Command {
	overlap := cmd.Flags().Duration("overlap", 24*time.Hour, "how much longer earlier secrets work; 0 if one has leaked")
	cmd.Args = takes(1, 1)
	cmd.RunE = c.admin(func(ctx context.Context, api *adminclient.Client, args []string) error {
		secret, err := create(ctx, api, args[0], durationpb.New(*overlap))
		if err != nil {
			return err
		}
		return c.show(secret, func() {
			facts([]string{"client_id:", secret.GetClientId()}, []string{"client_secret:", secret.GetClientSecret()})
			note("The secret is not stored, and will not be shown again.")
			if earlier := secret.GetEarlierExpire(); earlier != nil {
				note("Earlier secrets stop working at " + when(earlier) + ".")
			}
		})
	})
	return cmd
}

func (c *cli) clientSecretCommand() *cobra.Command {
	return c.secretCommand(&cobra.Command{
		Use: "secret CLIENT", Short: "Make a secret for a pre-registered client", Example: "  emas clients secret nightly",
	}, func(ctx context.Context, api *adminclient.Client, name string, overlap *durationpb.Duration) (newSecret, error) {
		return api.CreateClientSecret(ctx, &adminv1.CreateClientSecretRequest{Name: name, Overlap: overlap})
	})
}

func (c *cli) serverCredentialCommand() *cobra.Command {
	return c.secretCommand(&cobra.Command{
		Use: "credential SERVER", Short: "Make the credential for a server's guard or gateway", Example: "  emas servers credential tickets",
	}, func(ctx context.Context, api *adminclient.Client, name string, overlap *durationpb.Duration) (newSecret, error) {
		return api.CreateServerCredential(ctx, &adminv1.CreateServerCredentialRequest{Name: name, Overlap: overlap})
	})
}
