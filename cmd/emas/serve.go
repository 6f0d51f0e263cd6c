package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/emas/emas/internal/config"
	"github.com/emas/emas/internal/server"
)

func (c *cli) serveCommand() *cobra.Command {
	var acceptDataLoss string
	cmd := &cobra.Command{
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
			s, err := server.Start(cmd.Context(), server.Options{Config: cfg, Logger: logger, AcceptDataLoss: acceptDataLoss})
			if err != nil {
				return err
			}
			logger.Info("serving", "issuer", cfg.Issuer, "listen", cfg.Listen, "admin_listen", cfg.AdminListen)
			select {
			case <-cmd.Context().Done():
				logger.Info("shutting down")
				s.Leave()
			case err = <-s.Failed():
			}
			return errors.Join(err, s.Close())
		},
	}
	cmd.Flags().StringVar(&acceptDataLoss, "accept-data-loss", "", "go on with a Redis that has lost data, and sign everyone out; the refusal to start gives the `code`")
	return cmd
}
