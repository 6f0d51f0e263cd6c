package server

import (
	"context"
	"errors"

	"github.com/emas/emas/authz"
	"github.com/emas/emas/internal/telemetry"
)

// Offline lends use the services of a deployment that is not running, with no listeners and no chores.
func Offline(ctx context.Context, o Options, use func(authz.Services) error) (err error) {
	s := &Server{options: o, metrics: telemetry.NewMetrics()}
	s.running, s.stop = context.WithCancel(context.Background())
	defer func() { err = errors.Join(err, s.Close()) }()
	if err := s.assemble(ctx); err != nil {
		return err
	}
	s.signAudit()
	return use(s.services)
}
