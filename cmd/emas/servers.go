package main

import "github.com/spf13/cobra"

func init() { commands = append(commands, (*cli).serversCommand) }

func (c *cli) serversCommand() *cobra.Command {
	return group("servers", "Look after MCP servers", c.serverCredentialCommand())
}
