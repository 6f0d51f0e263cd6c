package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/emas/emas/internal/adminclient"
	"github.com/emas/emas/internal/contract"
	"github.com/emas/emas/internal/textfile"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

func (c *cli) contractsCommand() *cobra.Command {
	return group("contracts", "Review and approve the definitions of servers' tools",
		c.contractPullCommand(), c.contractDiffCommand(), c.contractApproveCommand(), c.contractShowCommand())
}

func (c *cli) contractPullCommand() *cobra.Command {
	return &cobra.Command{
		Use: "pull SERVER [FILE]", Short: "Write a server's live tools as a file for review", Args: takes(1, 2),
		Example: "  emas contracts pull tickets tickets.json",
		RunE: c.admin(func(ctx context.Context, api *adminclient.Client, args []string) error {
			pulled, err := api.PullContract(ctx, &adminv1.PullContractRequest{Server: args[0]})
			if err != nil {
				return err
			}
			if len(args) == 1 {
				return c.show(pulled, func() { fmt.Print(pulled.Live.File) })
			}
			if err := os.WriteFile(args[1], []byte(pulled.Live.File), 0o600); err != nil {
				return err
			}
			return c.show(pulled, func() {
				say(fmt.Sprintf("Wrote %s. Tools that differ from the approved ones: %d.", args[1], len(pulled.Changes)))
				say(fmt.Sprintf("Review it, then run `emas contracts approve %s %s`.", args[0], args[1]))
			})
		}),
	}
}

func (c *cli) contractDiffCommand() *cobra.Command {
	return &cobra.Command{
		Use: "diff SERVER [FILE]", Short: "Show how the live tools, or a file's, differ from the approved ones; fails if they do", Args: takes(1, 2),
		Example: "  emas contracts diff tickets\n  emas contracts diff tickets tickets.json",
		RunE: c.admin(func(ctx context.Context, api *adminclient.Client, args []string) (err error) {
			var next *adminv1.PullContractResponse
			if len(args) == 1 {
				next, err = api.PullContract(ctx, &adminv1.PullContractRequest{Server: args[0]})
			} else {
				next, _, err = readContract(ctx, api, args[0], args[1])
			}
			if err != nil {
				return err
			}
			if err := c.show(next, func() { printChanges(next.Changes) }); err != nil || len(next.Changes) == 0 {
				return err
			}
			return errors.New("the tools differ from the approved contract")
		}),
	}
}

// readContract compares a file with the approved contract, as a pull compares the server. It also returns that contract's digest.
func readContract(ctx context.Context, api *adminclient.Client, server, path string) (*adminv1.PullContractResponse, string, error) {
	text, err := textfile.Read(path, contract.MaxSize)
	if err != nil {
		return nil, "", err
	}
	next, err := contract.Parse(string(text))
	if err != nil {
		return nil, "", fmt.Errorf("%s: %w", path, err)
	}
	stored, err := api.GetContract(ctx, &adminv1.GetContractRequest{Server: server})
	approved := &contract.Contract{}
	if stored.GetApproved() != nil {
		approved, err = contract.Parse(stored.Approved.File)
	}
	if err != nil {
		return nil, "", err
	}
	return &adminv1.PullContractResponse{Live: &adminv1.Contract{File: next.File()}, Changes: contract.Diff(approved, next)}, stored.Approved.GetSha256(), nil
}

func printChanges(changes []*adminv1.ToolChange) {
	if len(changes) == 0 {
		say("No tool differs from the approved contract.")
	}
	for _, change := range changes {
		say(change.Kind + ": " + contract.Reveal(change.Tool))
		for line := range strings.SplitSeq(change.Diff, "\n") {
			say(line)
		}
	}
}

func (c *cli) contractApproveCommand() *cobra.Command {
	return &cobra.Command{
		Use: "approve SERVER FILE", Short: "Approve exactly the tools in a reviewed file", Args: takes(2, 2),
		Example: "  emas contracts approve tickets tickets.json",
		RunE: c.admin(func(ctx context.Context, api *adminclient.Client, args []string) error {
			next, base, err := readContract(ctx, api, args[0], args[1])
			if err != nil {
				return err
			}
			if !c.json {
				printChanges(next.Changes)
			}
			if err := c.confirm("this replaces the approved contract of " + args[0]); err != nil {
				return err
			}
			approved, err := api.ApproveContract(ctx, &adminv1.ApproveContractRequest{Server: args[0], File: next.Live.File, BaseSha256: &base})
			if err != nil {
				return err
			}
			return c.show(approved, func() {
				say(fmt.Sprintf("Tools approved for %s: %d.", args[0], approved.Tools))
				if !approved.Pinned {
					note("Guards enforce this only once the server has `enforcement: {pinned: true}` in the policy.")
				}
			})
		}),
	}
}

func (c *cli) contractShowCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "show SERVER", Short: "Print the approved contract", Args: takes(1, 1),
		Example: "  emas contracts show tickets --role support",
	}
	role := cmd.Flags().String("role", "", "only the tools that this role may use")
	cmd.RunE = c.admin(func(ctx context.Context, api *adminclient.Client, args []string) error {
		stored, err := api.GetContract(ctx, &adminv1.GetContractRequest{Server: args[0], Role: *role})
		if err != nil {
			return err
		}
		if stored.Approved == nil {
			return fmt.Errorf("%s has no approved contract; start with `emas contracts pull %[1]s %[1]s.json`", args[0])
		}
		return c.show(stored, func() {
			fmt.Print(stored.Approved.File)
			note("Approved by " + stored.Approved.Actor + " at " + when(stored.Approved.Time) + ".")
		})
	})
	return cmd
}
