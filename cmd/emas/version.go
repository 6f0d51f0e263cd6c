package main

import (
	"cmp"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// release is set when an archive or an image is built.
var release string

func (c *cli) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: "  emas version",
		Args:    takes(0, 0),
		RunE: func(*cobra.Command, []string) error {
			version := "(devel)"
			if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
				version = build.Main.Version
			}
			version = cmp.Or(release, version)
			if c.json {
				return printJSON(map[string]string{"version": version, "go": runtime.Version()})
			}
			say("emas " + version + ", built with " + runtime.Version())
			return nil
		},
	}
}
