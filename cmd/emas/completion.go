package main

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/emas/emas/internal/policy"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

// addCompletion adds cobra's command for shells, with examples like the others.
func addCompletion(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	completion, _, _ := root.Find([]string{"completion"}) // it has just been added
	completion.Example = "  source <(emas completion bash)"
	for _, shell := range completion.Commands() {
		shell.Example = "  emas completion " + shell.Name()
	}
}

// complete offers names from the policy in force, or none if that cannot be had quickly.
func (c *cli) complete(names func(*policy.Policy) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) (offered []string, _ cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), 2*time.Second)
		defer cancel()
		if api, err := c.connect(cmd); err == nil {
			if current, err := api.GetPolicy(ctx, &adminv1.GetPolicyRequest{}); err == nil {
				offered = names(policy.Compile(current.Policy, ""))
			}
		}
		return offered, cobra.ShellCompDirectiveNoFileComp
	}
}

// completeArguments offers names to each command whose usage starts with SERVER or CLIENT.
func (c *cli) completeArguments(cmd *cobra.Command) {
	first := strings.Fields(cmd.Use + " none")[1]
	if names := map[string]func(*policy.Policy) []string{"SERVER": serverNames, "CLIENT": clientNames}[first]; names != nil {
		cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			if len(args) > 0 {
				return nil, cobra.ShellCompDirectiveDefault // what follows is a file
			}
			return c.complete(names)(cmd, args, typed)
		}
	}
	for _, child := range cmd.Commands() {
		c.completeArguments(child)
	}
}

func serverNames(p *policy.Policy) (names []string) {
	for _, s := range p.Doc.GetServers() {
		names = append(names, s.Name)
	}
	return names
}

func clientNames(p *policy.Policy) (names []string) {
	for _, client := range p.Clients {
		names = append(names, client.Name)
	}
	return names
}

func (c *cli) serverFlag(cmd *cobra.Command, into *string, usage string) {
	cmd.Flags().StringVar(into, "server", "", usage)
	_ = cmd.RegisterFlagCompletionFunc("server", c.complete(serverNames)) // it has just been defined
}

func (c *cli) clientFlag(cmd *cobra.Command, into *string, usage string) {
	cmd.Flags().StringVar(into, "client", "", usage)
	_ = cmd.RegisterFlagCompletionFunc("client", c.complete(clientNames))
}
