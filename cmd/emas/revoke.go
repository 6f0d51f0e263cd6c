package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/emas/emas/internal/adminclient"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

// A revocation is the flags of a command that takes access away.
type revocation struct {
	*cli
	reason string
	waiting
}

func (c *cli) revocation(cmd *cobra.Command) *revocation {
	r := &revocation{cli: c}
	reasonFlag(cmd, &r.reason)
	r.addFlags(cmd)
	return r
}

func reasonFlag(cmd *cobra.Command, reason *string) {
	cmd.Flags().StringVar(reason, "reason", "", "why, for the audit log and the receipt")
}

// finish prints a response, whose receipt it first waits for if it was asked to.
func (r *revocation) finish(ctx context.Context, api *adminclient.Client, response proto.Message, issued **adminv1.Receipt) error {
	if !r.wait || (*issued).Id == "" {
		return r.show(response, func() { printOutcome(*issued) })
	}
	latest, err := r.fetch(ctx, api, (*issued).Id)
	if latest == nil {
		return fmt.Errorf("the change is made, but its receipt %s cannot be read: %w", (*issued).Id, err)
	}
	*issued = latest.Receipt
	return errors.Join(r.show(response, func() { printReceipt(*issued) }), err)
}

func (r *revocation) revoke(ctx context.Context, api *adminclient.Client, request *adminv1.RevokeTokensRequest) error {
	request.Reason = r.reason
	done, err := api.RevokeTokens(ctx, request)
	if err != nil {
		return err
	}
	return r.finish(ctx, api, done, &done.Receipt)
}

func (c *cli) revokeCommand() *cobra.Command {
	var client, server, role string
	var all bool
	cmd := &cobra.Command{
		Use: "revoke --client NAME | --server NAME | --role NAME | --all", Args: takes(0, 0),
		Short:   "End every token and grant of a client, a server, a role or everyone",
		Long:    "End every token and grant of a client, a server, a role or everyone. People may sign in\nagain, and clients keep their secrets; to stop that too, change the policy.",
		Example: `  emas revoke --client gemini-cli --reason "compromised release" --wait`,
	}
	r := c.revocation(cmd)
	c.clientFlag(cmd, &client, "a client's `name` or client_id")
	c.serverFlag(cmd, &server, "a server's `name`")
	cmd.Flags().StringVar(&role, "role", "", "a role's `name`")
	cmd.Flags().BoolVar(&all, "all", false, "everything, with every browser session")
	cmd.MarkFlagsMutuallyExclusive("client", "server", "role", "all")
	cmd.RunE = c.admin(func(ctx context.Context, api *adminclient.Client, _ []string) error {
		request, whose := &adminv1.RevokeTokensRequest{}, "everyone"
		switch {
		case client != "":
			request.Target, whose = &adminv1.RevokeTokensRequest_Client{Client: client}, "the client "+client
		case server != "":
			request.Target, whose = &adminv1.RevokeTokensRequest_Server{Server: server}, "the server "+server
		case role != "":
			request.Target, whose = &adminv1.RevokeTokensRequest_Role{Role: role}, "the role "+role
		case all:
			request.Target = &adminv1.RevokeTokensRequest_All{All: true}
		default:
			return errors.New("give --client, --server, --role or --all; for one person, use `emas users revoke`")
		}
		if err := c.confirm("this ends every token and grant of " + whose); err != nil {
			return err
		}
		return r.revoke(ctx, api, request)
	})
	return cmd
}

func (c *cli) grantsCommand() *cobra.Command {
	revoke := &cobra.Command{
		Use: "revoke ID", Short: "End one grant and its tokens", Args: takes(1, 1),
		Example: "  emas grants revoke 7GQ4VJ2MZK3XW6TPRD5HNCYLBA",
	}
	r := c.revocation(revoke)
	revoke.RunE = c.admin(func(ctx context.Context, api *adminclient.Client, args []string) error {
		return r.revoke(ctx, api, &adminv1.RevokeTokensRequest{Target: &adminv1.RevokeTokensRequest_Grant{Grant: args[0]}})
	})
	return group("grants", "See and end a person's connections from clients to servers", &cobra.Command{
		Use: "list USER", Short: "List a person's live grants", Args: takes(1, 1),
		Long:    "List a person's live grants. " + aboutUser,
		Example: "  emas grants list dana@acme.example",
		RunE: c.admin(func(ctx context.Context, api *adminclient.Client, args []string) error {
			found, err := api.GetPerson(ctx, &adminv1.GetPersonRequest{User: args[0]})
			if err != nil {
				return err
			}
			return c.show(found, func() {
				if len(found.Grants) == 0 {
					note("No live grants.")
					return
				}
				printGrants(found.Grants)
			})
		}),
	}, c.findGrantsCommand(), revoke)
}

func printGrants(grants []*adminv1.Grant) {
	rows := [][]string{{"SERVER", "CLIENT", "SCOPES", "LAST USED", "ID"}}
	for _, g := range grants {
		rows = append(rows, []string{g.Resource, g.ClientId, list(g.Scopes), when(g.Used), g.Id})
	}
	table(rows)
}

// waiting is the flags that wait for a receipt to be final.
type waiting struct {
	wait    bool
	timeout time.Duration
}

func (w *waiting) addFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&w.wait, "wait", false, "wait until every server has confirmed, or can accept no ended token any more")
	cmd.Flags().DurationVar(&w.timeout, "timeout", 0, "with --wait, fail after this long")
}

// fetch returns a receipt. If the wait runs out, it returns both the receipt and an error.
func (w *waiting) fetch(ctx context.Context, api *adminclient.Client, id string) (*adminv1.GetReceiptResponse, error) {
	const slowest = time.Second
	began, told := time.Now(), false
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, slowest) {
		found, err := api.GetReceipt(ctx, &adminv1.GetReceiptRequest{Id: id})
		switch {
		case err != nil || !w.wait || found.Receipt.Final:
			return found, err
		case w.timeout > 0 && time.Since(began) >= w.timeout:
			return found, fmt.Errorf("after %v, still waiting for %s", w.timeout, outstanding(found.Receipt))
		case pause == slowest && !told:
			note(fmt.Sprintf("Receipt %s is waiting for %s. The change is made, so it is safe to stop waiting.", id, outstanding(found.Receipt)))
			told = true
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return found, errors.New("stopped waiting for " + outstanding(found.Receipt))
		}
	}
}
