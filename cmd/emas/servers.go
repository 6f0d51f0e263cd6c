package main

import (
	"fmt"
	"net/http"
	"os"

	"github.com/spf13/cobra"

	"github.com/emas/emas/internal/probe"
)

func (c *cli) serversCommand() *cobra.Command {
	return group("servers", "Look after MCP servers", c.listServersCommand(), c.serverCredentialCommand(), c.serverImportCommand())
}

// The server is not in policy yet, so it is this machine that asks it, and with no token of emas's.
func (c *cli) serverImportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "import URL", Short: "Draft a server's policy from its live tools", Args: takes(1, 1),
		Long:    "Draft a server's policy from its live tools. EMAS_UPSTREAM_AUTHORIZATION, if set, is sent as the Authorization header.",
		Example: "  emas servers import http://127.0.0.1:3001/mcp --name tickets --resource https://mcp.acme.example/tickets",
	}
	name := cmd.Flags().String("name", "new-server", "the server's name in policy")
	resource := cmd.Flags().String("resource", "", "the `URL` that clients will use, if it is another")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		web := &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
		live, err := probe.Client{HTTP: web, URL: args[0], Credential: func(r *http.Request) error {
			if value := os.Getenv("EMAS_UPSTREAM_AUTHORIZATION"); value != "" {
				r.Header.Set("Authorization", value)
			}
			return nil
		}}.Contract(cmd.Context())
		if err != nil {
			return fmt.Errorf("cannot list the tools: %w; give the URL behind any gateway, with EMAS_UPSTREAM_AUTHORIZATION if it needs a key", err)
		}
		if *resource != "" {
			live.Resource = *resource
		}
		if c.json {
			return printJSON(map[string]string{"policy": live.Draft(*name)})
		}
		_, err = fmt.Print(live.Draft(*name))
		return err
	}
	return cmd
}
