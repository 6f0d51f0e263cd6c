package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/emas/emas/internal/config"
	"github.com/emas/emas/internal/server"
)

func init() { commands = append(commands, (*cli).serveCommand) }

func (c *cli) serveCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "serve",
		Short:   "Run the server",
		Example: "  emas serve --config /etc/emas/emas.yaml",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := config.Load(c.configFile)
			if err != nil {
				return err
			}
			go paceCollector(cmd.Context())
			logger := c.logger()
			s, err := server.Start(cmd.Context(), server.Options{Config: cfg, Logger: logger})
			if err != nil {
				return err
			}
			logger.Info("serving", "issuer", cfg.Issuer, "listen", cfg.Listen, "admin_listen", cfg.AdminListen)
			select {
			case <-cmd.Context().Done():
				logger.Info("shutting down")
			case err = <-s.Failed():
			}
			return errors.Join(err, s.Close())
		},
	}
}
