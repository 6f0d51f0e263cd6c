package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/emas/emas/internal/adminclient"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

func (c *cli) keysCommand() *cobra.Command {
	return group("keys", "See and rotate the signing keys and the master key", c.keysList(), c.keysRotate(), c.keysRotateMaster())
}

func (c *cli) keysList() *cobra.Command {
	return &cobra.Command{
		Use: "list", Short: "List the signing keys, past, present and next", Args: takes(0, 0),
		Example: "  emas keys list",
		RunE: c.admin(func(ctx context.Context, api *adminclient.Client, _ []string) error {
			ring, err := api.ListKeys(ctx, &adminv1.ListKeysRequest{})
			if err != nil {
				return err
			}
			return c.show(ring, func() {
				rows := [][]string{{"ID", "ALGORITHM", "STATE", "SIGNS FROM", "PUBLISHED UNTIL"}}
				for _, k := range ring.Keys {
					rows = append(rows, []string{k.Id, k.Algorithm, k.State, when(k.SignsFrom), when(k.PublishedUntil)})
				}
				table(rows)
				say("The ring is sealed under " + ring.SealedUnder + ".")
			})
		}),
	}
}

func (c *cli) keysRotate() *cobra.Command {
	request := &adminv1.RotateKeysRequest{}
	cmd := &cobra.Command{
		Use: "rotate", Short: "Publish the next signing keys now or, in an emergency, replace them all at once", Args: takes(0, 0),
		Example: "  emas keys rotate\n  emas keys rotate --emergency --replace-secret --reason 'the master key leaked'",
		RunE: c.admin(func(ctx context.Context, api *adminclient.Client, _ []string) (err error) {
			outcome := "The old keys are withdrawn, and their tokens are dead. Clients can refresh."
			switch {
			case request.ReplaceSecret && !request.Emergency:
				err = errors.New("--replace-secret signs everyone out, so it needs --emergency")
			case request.ReplaceSecret:
				outcome = "The old keys are withdrawn, and the ring's secret is replaced. Everyone must sign in again."
				err = c.confirm("this ends every token and signs everyone out")
			case request.Emergency:
				err = c.confirm("this ends every access token at once")
			}
			if err != nil {
				return err
			}
			rotated, err := api.RotateKeys(ctx, request)
			if err != nil {
				return err
			}
			if !request.Emergency {
				outcome = "The next keys are published, and sign from " + when(rotated.SignsFrom) + ". No token is affected."
			}
			return c.show(rotated, func() { say(outcome) })
		}),
	}
	cmd.Flags().BoolVar(&request.Emergency, "emergency", false, "withdraw the present keys now, which ends every access token")
	cmd.Flags().BoolVar(&request.ReplaceSecret, "replace-secret", false, "also replace the secret behind refresh tokens and cookies, which signs everyone out")
	cmd.Flags().StringVar(&request.Reason, "reason", "", "why, for the audit log")
	return cmd
}

func (c *cli) keysRotateMaster() *cobra.Command {
	return &cobra.Command{
		Use: "rotate-master", Short: "Seal the key ring under keys.next_master_key", Args: takes(0, 0),
		Example: "  emas keys rotate-master",
		RunE: c.admin(func(ctx context.Context, api *adminclient.Client, _ []string) error {
			if err := c.confirm("a replica that is running without keys.next_master_key will stop serving"); err != nil {
				return err
			}
			rotated, err := api.RotateMasterKey(ctx, &adminv1.RotateMasterKeyRequest{})
			if err != nil {
				return err
			}
			return c.show(rotated, func() {
				say("The ring is sealed under the next master key. On every replica, move that key to master_key.")
				say("Earlier backups still need the old key. If it leaked, run `emas keys rotate --emergency --replace-secret` now.")
			})
		}),
	}
}
