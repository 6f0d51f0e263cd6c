package main

import (
	"context"
	"log/slog"
	"math/rand/v2"

	"github.com/emas/emas/authz"
	grants "github.com/emas/emas/internal/grant"
	emas "github.com/emas/emas/internal/server"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

// These compare emas at the design size with itself at the small one.
func init() {
	add := func(name string, e entrant, prepare func(context.Context, *server) (*workload, error)) {
		large, small := filled(e, "design size", designCompany), filled(e, "small", smallCompany)
		scenarios = append(scenarios, scenario{
			name: "size-" + name, entrants: []entrant{large, small}, prepare: prepare,
			targets: []target{{"requests/s", figures.rates, small.name, 0.8, true}},
		})
	}
	add("client-credentials", emasOnBolt, prepareCredentials)
	add("introspection", emasOnBolt, prepareSeenTokens)
	add("id-jag", emasOnBolt, prepareIDJAG)
	add("refresh-bbolt", emasOnBolt, prepareRefresh)
	add("refresh-redis", emasOnRedis, prepareRefresh)
}

// filled starts with the whole company in its store. That takes a while, so scenarios share it.
func filled(e entrant, size string, c company) entrant {
	return entrant{e.name + ", " + size, func(ctx context.Context, l *lab, s *server) error {
		s.company, s.filled = c, true
		return e.start(ctx, l, s)
	}}
}

// fill adds the company to the store, and takes everyone's refresh tokens in no particular order.
func (s *server) fill(ctx context.Context, cfg *configv1.Config) error {
	if err := s.company.Fill(ctx, cfg); err != nil {
		return err
	}
	return emas.Offline(ctx, emas.Options{Config: cfg, Logger: slog.New(slog.DiscardHandler)}, func(services authz.Services) error {
		state := services.Registry.Cached()
		for cursor, more := "", true; more; more = cursor != "" {
			page, next, err := services.Grants.List(ctx, state, grants.Filter{}, cursor, 10_000)
			if err != nil {
				return err
			}
			for _, g := range page {
				s.grants = append(s.grants, &grant{access{g.Client, g.Resource}, grants.Presented{Grant: g}.Successor(state)})
			}
			cursor = next
		}
		rand.Shuffle(len(s.grants), func(i, j int) { s.grants[i], s.grants[j] = s.grants[j], s.grants[i] })
		return nil
	})
}
