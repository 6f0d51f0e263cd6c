package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/emas/emas/internal/adminclient"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

func (c *cli) clientsCommand() *cobra.Command {
	return group("clients", "Look after clients",
		&cobra.Command{
			Use: "list", Short: "List the clients in policy", Args: takes(0, 0),
			Example: "  emas clients list",
			RunE:    c.admin(c.listClients),
		},
		c.clientSecretCommand(),
		&cobra.Command{
			Use: "requests", Short: "List the unlisted clients that people have tried", Args: takes(0, 0),
			Example: "  emas clients requests",
			RunE:    c.admin(c.listClientRequests),
		},
		c.approveClientCommand(),
		&cobra.Command{
			Use: "accept CLIENT", Short: "Review and accept the changes in a client's document", Args: takes(1, 1),
			Long:    "Fetch a client's document, show how its redirects, keys or authentication method\nhave changed, and put it in force. CLIENT is a name or a client_id.",
			Example: "  emas clients accept cursor",
			RunE:    c.admin(c.acceptClient),
		},
	)
}

func (c *cli) listClients(ctx context.Context, api *adminclient.Client, _ []string) error {
	request := &adminv1.ListClientsRequest{PageSize: 1000}
	all, err := allPages(ctx, api.ListClients, request, &request.PageToken)
	if err != nil {
		return err
	}
	return c.show(all, func() {
		rows := [][]string{{"NAME", "CLIENT ID", "AUTHENTICATION", "REDIRECTS"}}
		for _, client := range all.Clients {
			rows = append(rows, []string{client.Name, client.ClientId, cmp.Or(list(client.AuthMethods), "(not fetched yet)"), list(client.RedirectUris)})
		}
		table(rows)
		for _, client := range all.Clients {
			if len(client.PendingChanges) > 0 {
				say(fmt.Sprintf("The document of %s has changed; review it with `emas clients accept %s`.", client.Name, client.ClientId))
			}
		}
	})
}

func (c *cli) listClientRequests(ctx context.Context, api *adminclient.Client, _ []string) error {
	all, err := api.ListClientRequests(ctx, &adminv1.ListClientRequestsRequest{})
	if err != nil {
		return err
	}
	return c.show(all, func() {
		if len(all.Requests) == 0 {
			note("Nobody has tried an unlisted client in the last 14 days.")
			return
		}
		rows := [][]string{{"CLIENT ID", "PRESET", "SERVER", "REDIRECT", "TRIES", "LAST", "BY"}}
		for _, r := range all.Requests {
			rows = append(rows, []string{r.ClientId, r.Preset, r.Server, r.RedirectUri, fmt.Sprint(r.Count), when(r.Last), list(r.People)})
		}
		table(rows)
		note("Anyone can cause a request. Approve one that you recognise with `emas clients approve CLIENT-ID --role ROLE`.")
	})
}

func (c *cli) approveClientCommand() *cobra.Command {
	request := &adminv1.ApproveClientRequest{}
	cmd := &cobra.Command{
		Use: "approve CLIENT-ID --role ROLE", Short: "Add a client to the policy, for some roles", Args: takes(1, 1),
		Example: "  emas clients approve https://zed.dev/oauth/client-metadata.json --role engineering",
		RunE: c.admin(func(ctx context.Context, api *adminclient.Client, args []string) error {
			request.ClientId = args[0]
			approved, err := api.ApproveClient(ctx, request)
			if err != nil {
				return err
			}
			return c.show(approved, func() {
				say(fmt.Sprintf("Approved %s for %s, as policy version %d.", approved.Name, list(request.Roles), approved.Version))
				note("Bring your policy file up to date, or the next apply will undo this; `emas policy get` prints the new version.")
			})
		}),
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&request.Roles, "role", nil, "a `role` whose access may be used through the client; repeat for several")
	flags.StringVar(&request.Name, "name", "", "the client's name in policy")
	flags.StringArrayVar(&request.RedirectUris, "redirect-uri", nil, "where it may receive codes, if it has no document or preset")
	flags.BoolVar(&request.AlsoWildcardRoles, "also-wildcard-roles", false, `go ahead although roles that admit "*" get it too`)
	return cmd
}

func (c *cli) acceptClient(ctx context.Context, api *adminclient.Client, args []string) error {
	review, err := api.ReviewClientDocument(ctx, &adminv1.ReviewClientDocumentRequest{Client: args[0]})
	if err != nil {
		return err
	}
	client := review.Client
	if len(client.PendingChanges) == 0 {
		return c.show(review, func() { say("The document of " + client.Name + " has no changes to accept.") })
	}
	for _, change := range client.PendingChanges {
		note("- " + change)
	}
	if err := c.confirm("this changes who can receive codes or authenticate as " + client.Name); err != nil {
		return err
	}
	_, err = api.AcceptClientDocument(ctx, &adminv1.AcceptClientDocumentRequest{Client: client.ClientId, Changes: client.PendingChanges})
	if err != nil {
		return err
	}
	return c.show(review, func() { say("The new document of " + client.Name + " is in force.") })
}
