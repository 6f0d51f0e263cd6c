package server

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/emas/emas/admin"
	"github.com/emas/emas/idp/hooks"
	"github.com/emas/emas/idp/scim"
	"github.com/emas/emas/internal/exitdate"
	"github.com/emas/emas/internal/feed"
)

// startOffboarding wires the way from a leaver signal to the guards.
func (s *Server) startOffboarding(public *http.ServeMux, api *admin.API) (err error) {
	cfg, people := s.options.Config, s.services.Directory
	receipts := people.Receipts()
	if api.Calendar, err = exitdate.New(cfg.Offboarding); err != nil {
		return err
	}
	public.Handle((&feed.Service{
		Issuer: cfg.Issuer, Registry: s.services.Registry, Receipts: receipts, Logger: s.options.Logger, Draining: s.running.Done(),
	}).Handler())

	scim.Register(public, people)
	signals := &hooks.Server{Directory: people, Calendar: api.Calendar, Outbound: s.outbound}
	signals.Register(public)
	for _, p := range cfg.IdentityProviders {
		if interval := p.Signals.GetGraphPoll().AsDuration(); interval > 0 {
			// More often than it is due, since it falls due when the last poll ends.
			s.every(interval/4, "poll Microsoft Graph for "+p.Name, func(ctx context.Context) error { return signals.PollGraph(ctx, p.Name, interval) })
		}
	}

	s.every(time.Second, "block the scheduled leavers", people.EnforceDue)
	s.every(time.Second, "keep the receipts", func(ctx context.Context) error {
		return errors.Join(receipts.NoteLifetimes(ctx), receipts.Seal(ctx, time.Now()))
	})
	return nil
}
