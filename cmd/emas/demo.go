package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/emas/emas/admin/console"
	"github.com/emas/emas/internal/config"
	"github.com/emas/emas/internal/demo"
)

type demoResult struct {
	Steps   []demo.Step       `json:"steps"`
	Issuer  string            `json:"issuer"`
	Console string            `json:"console"`
	Config  string            `json:"config"`
	Servers map[string]string `json:"servers"`
}

func (c *cli) demoCommand() *cobra.Command {
	var keep bool
	cmd := &cobra.Command{
		Use:     "demo",
		Short:   "Run a sample company on this machine, and take a tour of it",
		Example: "  emas demo\n  emas demo --keep",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			dir, err := os.MkdirTemp("", "emas-demo-")
			if err != nil {
				return err
			}
			defer os.RemoveAll(dir)
			d, err := demo.Start(cmd.Context(), dir)
			if err != nil {
				return err
			}
			defer d.Close()
			if err := c.tour(cmd, d, keep); err != nil || !keep {
				return err
			}
			<-cmd.Context().Done()
			return nil
		},
	}
	cmd.Flags().BoolVar(&keep, "keep", false, "stay up after the tour, and print the URLs")
	return cmd
}

func (c *cli) tour(cmd *cobra.Command, d *demo.Demo, keep bool) error {
	result := demoResult{Issuer: d.Issuer, Console: config.AdminURL(d.Config) + console.Path, Config: d.ConfigFile, Servers: map[string]string{}}
	urls := [][]string{{"emas", d.Issuer}, {"console", result.Console}, {"identity provider", d.IdP.Issuer()}}
	for _, server := range d.Servers {
		result.Servers[server.Name] = server.URL
		urls = append(urls, []string{server.Name + " (MCP)", server.URL})
	}
	if !c.json {
		fmt.Print("A sample identity provider, emas and three MCP servers are running on loopback.\n\n")
	}
	err := d.Tour(cmd.Context(), func(step demo.Step) {
		if result.Steps = append(result.Steps, step); !c.json {
			fmt.Printf("%2d. %s\n    ✓ %s\n", len(result.Steps), step.Title, step.Saw)
		}
	})
	switch {
	case err != nil:
		return err
	case c.json:
		return printJSON(result)
	case !keep:
		fmt.Println("\nEvery step held. `emas demo --keep` leaves it running; `emas init` starts your own.")
	default:
		fmt.Print("\nEvery step held. It is still running; Ctrl-C ends it and deletes its data.\n\n")
		table(urls)
		fmt.Printf("\nOpen the console, or add a server's URL to Claude Code or VS Code, and sign in as Noor. Or try:\n"+
			"  emas users list --config %[1]s\n  emas users reinstate dana@acme.example --config %[1]s\n", d.ConfigFile)
	}
	return nil
}
