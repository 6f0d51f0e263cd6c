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

const aboutUser = "USER is an email, an employee number or an id."

func (c *cli) usersCommand() *cobra.Command {
	return group("users", "See people, and take their access away",
		c.listUsersCommand(),
		&cobra.Command{
			Use: "show USER", Short: "Show a person's groups, roles and live grants", Args: takes(1, 1),
			Long:    "Show a person's groups, roles and live grants. " + aboutUser,
			Example: "  emas users show dana@acme.example",
			RunE:    c.admin(c.showUser),
		},
		c.revokeUserCommand(), c.offboardCommand(), c.reinstateCommand(),
	)
}

func (c *cli) listUsersCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "list [EMAIL-PREFIX]", Short: "List the people whom emas knows", Args: takes(0, 1),
		Example: "  emas users list dana\n  emas users list --all --json",
	}
	whole := allFlag(cmd)
	cmd.RunE = c.admin(func(ctx context.Context, api *adminclient.Client, args []string) error {
		request := &adminv1.ListPeopleRequest{EmailPrefix: strings.Join(args, ""), PageSize: 1000}
		found, err := pagesUntil(ctx, api.ListPeople, request, &request.PageToken, func(r *adminv1.ListPeopleResponse) bool {
			return !*whole && len(r.People) >= manyRows
		})
		if err != nil {
			return err
		}
		defer noteMore(found.NextPageToken)
		return c.show(found, func() {
			rows := [][]string{{"EMAIL", "NAME", "IDP", "ID", "LAST CONFIRMED", "BLOCKED BY"}}
			for _, p := range found.People {
				rows = append(rows, []string{p.Email, p.Name, p.Idp, p.Id, when(p.Confirmed), blocks(p)})
			}
			tableOr(rows, "Nobody. People appear here when they first sign in, or are provisioned.")
		})
	})
	return cmd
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
			[]string{"Blocked by", blocks(p)},
			[]string{"Last confirmed", when(p.Confirmed)}, []string{"Last revoked", when(p.Revoked)},
			[]string{"Groups", list(found.Groups)}, []string{"Groups unknown", found.GroupsUnknown}, []string{"App roles", list(found.AppRoles)},
			[]string{"Roles", cmp.Or(list(found.Roles), "none")}, []string{"Live grants", fmt.Sprint(len(found.Grants))},
		)
		if len(found.Grants) > 0 {
			say("")
			printGrants(found.Grants)
		}
	})
}

func blocks(p *adminv1.Person) string {
	var each []string
	for _, b := range p.Blocks {
		each = append(each, b.Source+" since "+when(b.Since))
	}
	return list(each)
}

func (c *cli) revokeUserCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "revoke USER", Short: "End all of a person's tokens, grants and browser sessions", Args: takes(1, 1),
		Long:    "End all of a person's tokens, grants and browser sessions. They may sign in again.\n" + aboutUser,
		Example: `  emas users revoke dana@acme.example --reason "laptop stolen"`,
	}
	r := c.revocation(cmd)
	cmd.RunE = c.admin(func(ctx context.Context, api *adminclient.Client, args []string) error {
		done, err := api.RevokePerson(ctx, &adminv1.RevokePersonRequest{User: args[0], Reason: r.reason})
		if err != nil {
			return err
		}
		return r.finish(ctx, api, done, &done.Receipt)
	})
	return cmd
}
