// Command emas is an Enterprise-Managed Authorization server for MCP.
package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"connectrpc.com/connect"
	"github.com/spf13/cobra"

	"github.com/emas/emas/internal/adminclient"
	"github.com/emas/emas/internal/problem"
)

// A cli is the flags that every command takes.
type cli struct {
	configFile string
	json       bool
	yes        bool
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if err := rootCommand().ExecuteContext(ctx); errors.Is(err, errChanges) {
		os.Exit(2)
	} else if err != nil {
		for line := range strings.SplitSeq(explain(err), "\n") {
			fmt.Fprintln(os.Stderr, printable(line))
		}
		os.Exit(1)
	}
}

func rootCommand() *cobra.Command {
	c := &cli{}
	root := &cobra.Command{
		Use:           "emas",
		Short:         "Decide who may use which MCP servers, and take that back at once",
		Example:       "  emas demo\n  emas init && emas serve",
		Args:          cobra.ArbitraryArgs, // or cobra would refuse an unknown command in its own words
		RunE:          showCommands,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	flags := root.PersistentFlags()
	flags.StringVar(&c.configFile, "config", "emas.yaml", "the configuration `file`")
	flags.BoolVar(&c.json, "json", false, "print JSON")
	flags.BoolVarP(&c.yes, "yes", "y", false, "do not ask for confirmation")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	root.AddCommand(
		c.auditCommand(), c.backupCommand(), c.breakGlassCommand(), c.checkCommand(), c.clientsCommand(), c.contractsCommand(),
		c.demoCommand(), c.explainCommand(), c.gatewayCommand(), c.grantsCommand(), c.idpCommand(), c.initCommand(),
		c.inventoryCommand(), c.keysCommand(), c.leaversCommand(), c.loginCommand(), c.logoutCommand(), c.policyCommand(),
		c.receiptsCommand(), c.reportCommand(), c.restoreCommand(), c.revokeCommand(), c.rolesCommand(), c.serveCommand(),
		c.serversCommand(), c.usersCommand(), c.versionCommand(), c.whoamiCommand(),
	)
	addCompletion(root)
	c.completeArguments(root)
	return root
}

// explain words an error for a terminal.
func explain(err error) string {
	if credential, ok := errors.AsType[adminclient.CredentialError](err); ok {
		return "emas: " + credential.Error()
	}
	rpc, ok := errors.AsType[*connect.Error](err)
	if !ok {
		return "emas: " + err.Error()
	}
	if dial, ok := errors.AsType[*net.OpError](err); ok && dial.Op == "dial" {
		return fmt.Sprintf("emas: cannot reach the admin API: %v; is `emas serve` running with this configuration?", dial)
	}
	return "emas: " + strings.Replace(err.Error(), rpc.Error(), rpc.Message(), 1)
}

// showCommands runs for a command that only holds others.
func showCommands(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return cmd.Help()
	}
	var names []string
	for _, child := range cmd.Commands() {
		names = append(names, child.Name())
	}
	return fmt.Errorf("there is no command %q; %s", args[0], problem.Hint(args[0], slices.Values(names), "see `"+cmd.CommandPath()+" --help`"))
}

// group returns a command that only holds others.
func group(use, short string, children ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, RunE: showCommands}
	for _, child := range children {
		first, _, _ := strings.Cut(child.Example, "\n")
		cmd.Example = strings.TrimPrefix(cmd.Example+"\n"+first, "\n")
	}
	cmd.AddCommand(children...)
	return cmd
}

// takes requires between least and most arguments, and shows the usage otherwise.
func takes(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return fmt.Errorf("usage: %s", cmd.UseLine())
		}
		return nil
	}
}

// An adminAction is a command that calls the admin API.
type adminAction func(ctx context.Context, api *adminclient.Client, args []string) error

func (c *cli) admin(action adminAction) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		api, err := c.connect(cmd)
		if err != nil {
			return err
		}
		return action(cmd.Context(), api, args)
	}
}
