package main

import (
	"context"
	"crypto/rand"
	"os"
	"path/filepath"
	"slices"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"

	"github.com/emas/emas/internal/bench/crowd"
	"github.com/emas/emas/internal/sandbox"
)

const peerName = "oidc-provider"

var (
	peer = entrant{peerName, startPeer}
	// The peer does not introspect JWTs.
	opaquePeer = entrant{peerName, func(ctx context.Context, l *lab, s *server) error {
		s.opaque = true
		return startPeer(ctx, l, s)
	}}
)

// A roster tells the peer or the floor about the company.
type roster struct {
	Issuer       string       `json:"issuer"`
	Confidential []credential `json:"confidential"`
	Public       []string     `json:"public"`
	Redirect     string       `json:"redirect"`
	Scope        string       `json:"scope"`
	Format       string       `json:"format"` // of access tokens
	// Records is how many the peer must keep, so as to forget none that is in use.
	Records int `json:"records"`
	// AssertionKey is for the floor.
	AssertionKey jose.JSONWebKey `json:"assertion_key"`
}

// writeRoster makes up the server's credentials, and returns the file that holds them.
func writeRoster(s *server) (string, error) {
	r := roster{Issuer: s.issuer(), Redirect: sandbox.LoopbackRedirect, Scope: scope, Format: "jwt", Records: 20 * s.company.People}
	r.AssertionKey = floorAsserter().Public()
	if s.opaque {
		r.Format, r.Records = "opaque", 2*introspectedTokens
	}
	for n := range s.company.jobs {
		s.jobs = append(s.jobs, credential{jobID(n), rand.Text()})
	}
	for n := range s.company.Servers {
		s.guards = append(s.guards, credential{crowd.Server(n), rand.Text()})
	}
	for n := range crowd.Clients {
		r.Public = append(r.Public, crowd.Client(n))
	}
	r.Confidential = slices.Concat(s.jobs, s.guards)
	text, err := json.Marshal(r)
	if err != nil {
		return "", err
	}
	file := filepath.Join(s.dir, "roster.json")
	return file, os.WriteFile(file, text, 0o600)
}

func startPeer(ctx context.Context, l *lab, s *server) error {
	file, err := writeRoster(s)
	if err != nil {
		return err
	}
	return s.launch(ctx, s.addr, "node", filepath.Join(l.root, "internal", "emastest", "node", "peer.mjs"), file)
}
