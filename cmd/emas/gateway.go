package main

import (
	"cmp"
	"fmt"
	"net"
	"os"

	"github.com/spf13/cobra"

	"github.com/emas/emas/internal/gateway"
	"github.com/emas/emas/internal/policy"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

func (c *cli) gatewayCommand() *cobra.Command {
	server := &configv1.GatewayServer{}
	cfg := &configv1.Gateway{Servers: []*configv1.GatewayServer{server}}
	cmd := &cobra.Command{
		Use:   "gateway",
		Short: "Enforce policy in front of MCP servers that know nothing of emas",
		Long: "Enforce policy in front of MCP servers that know nothing of emas.\n\n" +
			"For one server, give the flags and put its credential in EMAS_CLIENT_ID and\n" +
			"EMAS_CLIENT_SECRET. EMAS_UPSTREAM_AUTHORIZATION, if set, is sent to the upstream\n" +
			"as its Authorization header. For many servers, name a gateway file with --config.",
		Example: "  emas gateway --issuer https://auth.acme.example --server tickets --upstream http://127.0.0.1:3001/mcp\n" +
			"  emas gateway --config gateway.yaml",
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if cmd.Flags().Changed("config") {
				cfg, err = gateway.Load(c.configFile)
			} else {
				err = completeFromEnvironment(cfg)
			}
			if err != nil {
				return err
			}
			l, err := net.Listen("tcp", cfg.Listen)
			if err != nil {
				return err
			}
			defer l.Close()
			g, err := gateway.New(cfg, c.logger())
			if err != nil {
				return err
			}
			defer g.Close()
			return g.Serve(cmd.Context(), l)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&cfg.Issuer, "issuer", "", "the `URL` of emas")
	flags.StringVar(&server.Name, "server", "", "the server's `name` in the policy")
	flags.StringVar(&server.Upstream, "upstream", "", "the `URL` of the server's own MCP endpoint")
	flags.StringVar(&cfg.Listen, "listen", gateway.DefaultListen, "the `address` to serve on")
	flags.BoolVar(&server.ForwardAuth, "forward-auth", false, "carry no traffic, and answer another proxy at /forward-auth/NAME")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		for _, name := range []string{"issuer", "server", "upstream", "listen", "forward-auth"} {
			if flags.Changed(name) && flags.Changed("config") {
				return fmt.Errorf("--%s cannot go with --config; set it in the file", name)
			}
		}
		return nil
	}
	return cmd
}

// completeFromEnvironment adds the secrets to a configuration made of flags, and checks it.
func completeFromEnvironment(cfg *configv1.Gateway) error {
	server := cfg.Servers[0]
	server.ClientSecret = os.Getenv("EMAS_CLIENT_SECRET")
	if authorization := os.Getenv("EMAS_UPSTREAM_AUTHORIZATION"); authorization != "" {
		server.UpstreamHeaders = map[string]string{"Authorization": authorization}
	}
	sources := map[string]string{
		"servers[0].name": "--server", "servers[0].upstream": "--upstream",
		"servers[0].client_secret": "EMAS_CLIENT_SECRET", "servers[0].upstream_headers": "EMAS_UPSTREAM_AUTHORIZATION",
	}
	problems := gateway.Check(cfg)
	for i, p := range problems {
		problems[i].Path = cmp.Or(sources[p.Path], "--"+p.Path)
	}
	if id := os.Getenv("EMAS_CLIENT_ID"); id != "" && server.Name != "" && id != policy.ServerIDPrefix+server.Name {
		problems.Add("EMAS_CLIENT_ID", fmt.Sprintf("is not the credential of %q; make that with `emas servers credential %[1]s`", server.Name))
	}
	return problems.Err()
}
