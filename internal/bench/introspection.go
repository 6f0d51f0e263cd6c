package main

import (
	"context"
	"errors"
	"net/url"

	"github.com/emas/emas/internal/token"
	"github.com/emas/emas/metadata"
)

const introspectedTokens = 10_000

func init() {
	scenarios = append(scenarios, scenario{
		name: "introspection-seen", entrants: []entrant{emasOnBolt, opaquePeer},
		prepare: prepareSeenTokens, targets: []target{timesPeerRate(4)},
	}, scenario{
		name: "introspection-first-sight", entrants: []entrant{emasOnBolt, opaquePeer},
		prepare: prepareNewTokens, targets: []target{timesPeerRate(0)},
	})
}

func prepareSeenTokens(ctx context.Context, s *server) (*workload, error) {
	b := &batch{server: s}
	if err := b.issue(ctx); err != nil {
		return nil, err
	}
	return &workload{exchange: b.introspect}, setUp(ctx, s, introspectedTokens, b.introspect)
}

func prepareNewTokens(ctx context.Context, s *server) (*workload, error) {
	b := &batch{server: s}
	return &workload{beforeRound: func() error { return b.issue(ctx) }, exchange: b.introspect, requests: introspectedTokens}, nil
}

// A batch is access tokens, each in the request by which its MCP server asks about it.
type batch struct {
	server   *server
	requests [introspectedTokens]request
	accesses [introspectedTokens]access
}

func (b *batch) issue(ctx context.Context) error {
	s, jobs := b.server, jobRequests(b.server)
	return setUp(ctx, s, introspectedTokens, func(c *conn, n int) error {
		job := jobs[n%len(jobs)]
		answer, err := s.requestToken(c, n, job.request, job.access)
		b.requests[n] = request{metadata.IntrospectPath, s.guards[job.server].header(), "token=" + url.QueryEscape(answer.AccessToken)}
		b.accesses[n] = job.access
		return err
	})
}

func (b *batch) introspect(c *conn, n int) error {
	n %= introspectedTokens
	var answer struct {
		Active bool `json:"active"`
		token.Claims
	}
	if err := post(c, b.requests[n], &answer); err != nil {
		return err
	}
	if !answer.Active {
		return errors.New("a live token is said to be inactive")
	}
	return b.server.checkClaims(&answer.Claims, b.accesses[n])
}
