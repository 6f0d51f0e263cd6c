package main

import (
	"context"
	"net/url"

	"github.com/emas/emas/internal/bench/crowd"
	"github.com/emas/emas/metadata"
)

func init() {
	scenarios = append(scenarios, scenario{
		name: "client-credentials", entrants: []entrant{emasOnBolt, peer, floor},
		prepare: prepareCredentials, targets: []target{timesPeerRate(3.5), cpuAtMost(1.5, floorName)},
	})
}

// A jobRequest is one job's request for a token for one MCP server.
type jobRequest struct {
	request
	access
	server int
}

// jobRequests returns one for each job and each server that it may use.
func jobRequests(s *server) (all []jobRequest) {
	for choice := range reach {
		for n, job := range s.jobs {
			server := s.company.serverFor(n, choice)
			form := url.Values{"grant_type": {"client_credentials"}, "resource": {crowd.Resource(server)}, "scope": {scope}}
			all = append(all, jobRequest{request{metadata.TokenPath, job.header(), form.Encode()}, access{job.ID, crowd.Resource(server)}, server})
		}
	}
	return all
}

func prepareCredentials(_ context.Context, s *server) (*workload, error) {
	all := jobRequests(s)
	return &workload{exchange: func(c *conn, n int) error {
		job := all[n%len(all)]
		_, err := s.requestToken(c, n, job.request, job.access)
		return err
	}}, nil
}
