package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/emas/emas/internal/adminclient"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

func init() { commands = append(commands, (*cli).usersCommand) }

const aboutUser = "USER is an email, an employee number or an id."

func (c *cli) usersCommand() *cobra.Command {
	return group("users", "See people, and take their access away",
		&cobra.Command{
			Use: "list [EMAIL-PREFIX]", Short: "List the people whom emas knows", Args: takes(0, 1),
			Example: "  emas users list\n  emas users list dana",
			RunE:    c.admin(c.listUsers),
		},
		&cobra.Command{
			Use: "show USER", Short: "Show a person's groups, roles and live grants", Args: takes(1, 1),
			Long:    "Show a person's groups, roles and live grants. " + aboutUser,
			Example: "  emas users show dana@acme.example",
			RunE:    c.admin(c.showUser),
		},
		c.revokeUserCommand(),
	)
}

func (c *cli) listUsers(ctx context.Context, api *adminclient.Client, args []string) error {
	all := &adminv1.ListPeopleResponse{}
	request := &adminv1.ListPeopleRequest{EmailPrefix: strings.Join(args, ""), PageSize: 1000}
	for more := true; more; more = request.PageToken != "" {
		page, err := api.ListPeople(ctx, request)
		if err != nil {
			return err
		}
		all.People, request.PageToken = append(all.People, page.People...), page.NextPageToken
	}
	return c.show(all, func() {
		if len(all.People) == 0 {
			note("Nobody. People appear here when they first sign in.")
			return
		}
		rows := [][]string{{"EMAIL", "NAME", "IDP", "ID", "LAST CONFIRMED"}}
		for _, p := range all.People {
			rows = append(rows, []string{p.Email, p.Name, p.Idp, p.Id, when(p.Confirmed)})
		}
		table(rows)
	})
}

func (c *cli) showUser(ctx context.Context, api *adminclient.Client, args []string) error {
	found, err := api.GetPerson(ctx, &adminv1.GetPersonRequest{User: args[0]})
	if err != nil {
		return err
	}
	return c.show(found, func() {
		p := found.Person
		facts(
			[]string{"Email", p.Email}, []string{"Name", p.Name}, []string{"Employee number", p.EmployeeNumber},
			[]string{"Id", p.Id}, []string{"Provider", p.Idp}, []string{"Subject", p.Subject},
			[]string{"Last confirmed", when(p.Confirmed)}, []string{"Last revoked", when(p.Revoked)},
			[]string{"Groups", list(found.Groups)}, []string{"Groups unknown", found.GroupsUnknown}, []string{"App roles", list(found.AppRoles)},
			[]string{"Roles", cmp.Or(list(found.Roles), "none")}, []string{"Live grants", fmt.Sprint(len(found.Grants))},
		)
		if len(found.Grants) == 0 {
			return
		}
		rows := [][]string{{}, {"SERVER", "CLIENT", "SCOPES", "LAST USED", "ID"}}
		for _, g := range found.Grants {
			rows = append(rows, []string{g.Resource, g.ClientId, list(g.Scopes), when(g.Used), g.Id})
		}
		table(rows)
	})
}

func (c *cli) revokeUserCommand() *cobra.Command {
	request := &adminv1.RevokePersonRequest{}
	cmd := &cobra.Command{
		Use: "revoke USER", Short: "End all of a person's tokens, grants and browser sessions", Args: takes(1, 1),
		Long:    "End all of a person's tokens, grants and browser sessions. They may sign in again.\n" + aboutUser,
		Example: `  emas users revoke dana@acme.example --reason "laptop stolen"`,
		RunE: c.admin(func(ctx context.Context, api *adminclient.Client, args []string) error {
			request.User = args[0]
			revoked, err := api.RevokePerson(ctx, request)
			if err != nil {
				return err
			}
			return c.show(revoked, func() {
				say(fmt.Sprintf("Revoked %s (%s). They can sign in again.", revoked.Person.Email, revoked.Person.Id))
			})
		}),
	}
	cmd.Flags().StringVar(&request.Reason, "reason", "", "why, for the audit log")
	return cmd
}
