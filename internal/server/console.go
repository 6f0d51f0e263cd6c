package server

import (
	"context"
	"net/http"
	"time"

	"github.com/emas/emas/admin"
	"github.com/emas/emas/admin/console"
	"github.com/emas/emas/internal/activity"
)

// startConsole wires the admins' pages, and the counts behind their charts.
func (s *Server) startConsole(public, private *http.ServeMux, api *admin.API) {
	v := s.services
	api.Activity = activity.New(v.Store)
	v.Audit.Observe(api.Activity.Count)
	s.every(activity.SaveInterval, "save the counts of tokens and refusals", api.Activity.Save)
	s.closers = append(s.closers, func() error {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		if err := api.Activity.Save(ctx); err != nil { // a chart is no reason to fail a shutdown
			s.options.Logger.Warn("the last counts of tokens and refusals are lost", "error", err)
		}
		return nil
	})
	pages := &console.Console{Config: v.Config, OAuth: public, API: private, Store: v.Store, Registry: v.Registry, Logger: s.options.Logger}
	pages.Register(private)
}
