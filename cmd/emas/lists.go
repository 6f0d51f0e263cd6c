package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/emas/emas/internal/adminclient"
	"github.com/emas/emas/internal/policy"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

type page interface {
	proto.Message
	GetNextPageToken() string
}

// allPages joins the pages of a list. The token is the request's own field.
func allPages[Request any, Page page](ctx context.Context, rpc func(context.Context, Request) (Page, error), request Request, token *string) (Page, error) {
	return pagesUntil(ctx, rpc, request, token, func(Page) bool { return false })
}

// pagesUntil is allPages, but stops once it has enough. The result then keeps its token.
func pagesUntil[Request any, Page page](ctx context.Context, rpc func(context.Context, Request) (Page, error), request Request, token *string, enough func(Page) bool) (Page, error) {
	defer progress("Reading")()
	all, err := rpc(ctx, request)
	for latest := all; err == nil && latest.GetNextPageToken() != "" && !enough(all); {
		*token = latest.GetNextPageToken()
		if latest, err = rpc(ctx, request); err == nil {
			m := all.ProtoReflect()
			m.Clear(m.Descriptor().Fields().ByName("next_page_token"))
			proto.Merge(all, latest)
		}
	}
	return all, err
}

// manyRows is where a list that grows with the company stops, unless it is asked for whole.
const manyRows = 1000

func allFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("all", false, "do not stop after the first thousand")
}

func noteMore(token string) {
	if token != "" {
		note("There may be more; narrow the list, or add --all.")
	}
}

// pageFlags are those of a list that is too long to print whole.
func pageFlags(cmd *cobra.Command, size *uint32, token *string) {
	cmd.Flags().Uint32Var(size, "limit", 50, "how many, up to 1000")
	cmd.Flags().StringVar(token, "page", "", "go on from where an earlier list stopped")
}

func noteOlder(token string) {
	if token != "" {
		note("There may be older ones; add --page " + token)
	}
}

func (c *cli) rolesCommand() *cobra.Command {
	request := &adminv1.ListRolesRequest{PageSize: 1000}
	cmd := &cobra.Command{
		Use: "list", Short: "List the roles in force, with their members and access", Args: takes(0, 0),
		Example: "  emas roles list\n  emas roles list --server emas",
		RunE: c.admin(func(ctx context.Context, api *adminclient.Client, _ []string) error {
			all, err := allPages(ctx, api.ListRoles, request, &request.PageToken)
			if err != nil {
				return err
			}
			return c.show(all, func() {
				rows := [][]string{{"NAME", "MEMBERS", "ACCESS"}}
				for _, role := range all.Roles {
					var access []string
					for _, a := range role.Access {
						access = append(access, fmt.Sprintf("%s (%s) through %s", a.Server, list(a.Scopes), list(a.Clients)))
					}
					rows = append(rows, []string{role.Name, list(policy.MemberNames(role)), strings.Join(access, "; ")})
				}
				tableOr(rows, "No roles.")
			})
		}),
	}
	c.serverFlag(cmd, &request.Server, "only roles that give access to this server, or emas for admins")
	return group("roles", "See the roles in policy", cmd)
}

func (c *cli) listServersCommand() *cobra.Command {
	request := &adminv1.ListServersRequest{PageSize: 1000}
	return &cobra.Command{
		Use: "list [NAME-PREFIX]", Short: "List the MCP servers in policy", Args: takes(0, 1),
		Example: "  emas servers list",
		RunE: c.admin(func(ctx context.Context, api *adminclient.Client, args []string) error {
			request.NamePrefix = strings.Join(args, "")
			all, err := allPages(ctx, api.ListServers, request, &request.PageToken)
			if err != nil {
				return err
			}
			return c.show(all, func() {
				rows := [][]string{{"NAME", "RESOURCE", "SCOPES", "CREDENTIAL", "ROLES"}}
				for _, s := range all.Servers {
					credential := map[bool]string{true: "yes", false: "no"}[s.HasCredential]
					rows = append(rows, []string{s.Server.Name, s.Server.Resource, fmt.Sprint(len(s.Server.Scopes)), credential, list(s.Roles)})
				}
				tableOr(rows, "No servers.")
			})
		}),
	}
}

func (c *cli) findGrantsCommand() *cobra.Command {
	request := &adminv1.ListGrantsRequest{PageSize: 1000}
	cmd := &cobra.Command{
		Use: "find", Short: "List everyone's live grants, by server or client", Args: takes(0, 0),
		Example: "  emas grants find --server tickets --client claude-code",
	}
	whole := allFlag(cmd)
	cmd.RunE = c.admin(func(ctx context.Context, api *adminclient.Client, _ []string) error {
		found, err := pagesUntil(ctx, api.ListGrants, request, &request.PageToken, func(r *adminv1.ListGrantsResponse) bool {
			return !*whole && len(r.Grants) >= manyRows
		})
		if err != nil {
			return err
		}
		defer noteMore(found.NextPageToken)
		return c.show(found, func() {
			rows := [][]string{{"EMAIL", "SERVER", "CLIENT", "SCOPES", "LAST USED", "ID"}}
			for _, listed := range found.Grants {
				g := listed.Grant
				rows = append(rows, []string{listed.Email, g.Resource, g.ClientId, list(g.Scopes), when(g.Used), g.Id})
			}
			tableOr(rows, "No live grants.")
		})
	})
	c.serverFlag(cmd, &request.Server, "only those for this server")
	c.clientFlag(cmd, &request.Client, "only those of this client")
	return cmd
}
