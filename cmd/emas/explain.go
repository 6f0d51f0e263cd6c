package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/emas/emas/internal/adminclient"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

func (c *cli) explainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "explain", Short: "Say why something is allowed or refused, or who may do it", Args: takes(0, 0),
		Long: "Say why something is allowed or refused, or who may do it. " + aboutUser +
			"\nWithout --user, the client acts for itself. A denial is an answer, so it exits with 0.",
		Example: "  emas explain --user dana@acme.example --client claude-code --server tickets --tool create_ticket\n" +
			"  emas explain --who-can --server tickets --tool create_ticket\n  emas explain --ref 7KQ2M4XA9TBC3D",
	}
	q, flags := &adminv1.Question{}, cmd.Flags()
	ref := flags.String("ref", "", "the reference on a refusal page or in an error")
	user := flags.String("user", "", "the person, as `USER`")
	whoCan := flags.Bool("who-can", false, "list the roles and people who may")
	limit := flags.Uint32("limit", 100, "with --who-can, how many people to name")
	c.serverFlag(cmd, &q.Server, "the server's `name`, or emas for the admin API")
	c.clientFlag(cmd, &q.Client, "the client's `name` or client_id")
	flags.StringVar(&q.Tool, "tool", "", "a tool's `name`; with no tool, resource or prompt, any access at all")
	flags.StringVar(&q.Resource, "resource", "", "a resource's `URI`")
	flags.StringVar(&q.Prompt, "prompt", "", "a prompt's `name`")
	cmd.RunE = c.admin(func(ctx context.Context, api *adminclient.Client, _ []string) error {
		switch {
		case (*ref == "") == (q.Server == ""), *whoCan && *user != "":
			return errors.New("give --ref, or --server with --user and --client, or --server with --who-can; see `emas explain --help`")
		case *ref != "":
			return c.explainRef(ctx, api, *ref)
		case *whoCan:
			return c.explainWhoCan(ctx, api, &adminv1.WhoCanRequest{Question: q, Limit: *limit})
		}
		return c.explainDecision(ctx, api, &adminv1.ExplainRequest{Question: q, User: *user})
	})
	return cmd
}

func (c *cli) explainRef(ctx context.Context, api *adminclient.Client, ref string) error {
	found, err := api.GetEvent(ctx, &adminv1.GetEventRequest{Ref: ref})
	if err != nil {
		return err
	}
	return c.show(found, func() {
		e := found.Event
		facts(
			[]string{"Event", e.Type}, []string{"Time", when(e.Time)}, []string{"Actor", cmp.Or(e.ActorEmail, e.Actor)}, []string{"Address", e.Address},
			[]string{"Person", e.Person}, []string{"Email", e.Email}, []string{"Client", e.Client}, []string{"Server", e.Server},
			[]string{"Grant type", e.GrantType}, []string{"Grant", e.Grant}, []string{"Asked for", list(e.Asked)},
			[]string{"Granted", list(e.Granted)}, []string{"Roles", list(e.Roles)}, []string{"Error", e.Error}, []string{"Reason", e.Reason},
		)
	})
}

func (c *cli) explainDecision(ctx context.Context, api *adminclient.Client, request *adminv1.ExplainRequest) error {
	d, err := api.Explain(ctx, request)
	if err != nil {
		return err
	}
	return c.show(d, func() {
		rows := [][]string{
			{"Decision", map[bool]string{true: "allow", false: "deny"}[d.Allowed]}, {"Reason", d.Reason}, {"Roles", list(d.Roles)},
			{"Permitted", list(d.Permitted)}, {"Needed", list(d.Needed)}, {"Missing", list(d.Missing)}, {"Roles that would allow it", list(d.RolesThatWould)},
		}
		for _, text := range d.Notes {
			rows = append(rows, []string{"Note", text})
		}
		facts(rows...)
	})
}

func (c *cli) explainWhoCan(ctx context.Context, api *adminclient.Client, request *adminv1.WhoCanRequest) error {
	done := progress("Reading")
	found, err := api.WhoCan(ctx, request)
	if done(); err != nil {
		return err
	}
	return c.show(found, func() {
		if found.Closed != "" {
			say("Nobody: " + found.Closed + ".")
			return
		}
		roles, people := [][]string{{"ROLE", "MEMBERS", "CLIENTS"}}, [][]string{{"PERSON", "ROLES", "CLIENTS"}}
		for _, r := range found.Roles {
			roles = append(roles, []string{r.Name, list(r.Members), list(r.Clients)})
		}
		for _, p := range found.People {
			people = append(people, []string{cmp.Or(p.Email, p.Id), list(p.Roles), list(p.Clients)})
		}
		tableOr(roles, "No role is enough by itself.")
		say("")
		tableOr(people, "None of the people known may.")
		if more := int(found.PeopleCount) - len(found.People); more > 0 {
			say(fmt.Sprintf("and %d more; raise --limit to see them", more))
		}
	})
}
