package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"

	"golang.org/x/oauth2"

	"github.com/emas/emas/internal/bench/crowd"
	"github.com/emas/emas/internal/sandbox"
	"github.com/emas/emas/metadata"
)

func init() {
	scenarios = append(scenarios, scenario{
		name: "refresh-bbolt", entrants: []entrant{emasOnBolt, peer},
		prepare: prepareRefresh, targets: []target{timesPeerRate(2.5)},
	}, scenario{
		name: "refresh-redis", entrants: []entrant{emasOnRedis, peer},
		prepare: prepareRefresh, targets: []target{timesPeerRate(2)},
	})
}

// A grant is one person's, with the refresh token that was last returned for it.
type grant struct {
	access
	refreshToken string
}

func prepareRefresh(ctx context.Context, s *server) (*workload, error) {
	if !s.filled {
		if err := signEveryoneIn(ctx, s); err != nil {
			return nil, err
		}
	}
	// The grants queue, so that each is in one request at a time and all are used alike.
	waiting := make(chan *grant, len(s.grants))
	for _, g := range s.grants {
		waiting <- g
	}
	return &workload{exchange: func(c *conn, n int) error {
		g := <-waiting
		defer func() { waiting <- g }()
		form := "grant_type=refresh_token&client_id=" + g.client + "&resource=" + url.QueryEscape(g.resource) + "&refresh_token=" + url.QueryEscape(g.refreshToken)
		return g.redeem(s, c, n, form)
	}}, nil
}

func signEveryoneIn(ctx context.Context, s *server) error {
	s.grants = make([]*grant, s.company.People)
	return setUp(ctx, s, len(s.grants), func(c *conn, n int) (err error) {
		s.grants[n], err = signIn(ctx, s, c, n)
		return err
	})
}

// redeem sends a token request, whose answer must have a new refresh token.
func (g *grant) redeem(s *server, c *conn, n int, form string) error {
	answer, err := s.requestToken(c, n, request{path: metadata.TokenPath, form: form}, g.access)
	if err != nil {
		return err
	}
	if answer.RefreshToken == "" || answer.RefreshToken == g.refreshToken {
		return errors.New("the answer has no new refresh token")
	}
	g.refreshToken = answer.RefreshToken
	return nil
}

// signIn takes a person through the authorization code flow, in a browser of their own.
func signIn(ctx context.Context, s *server, c *conn, person int) (*grant, error) {
	user := s.company.Person(person)
	if s.idp != nil {
		s.idp.PutUser(user)
		s.idp.SignInAs(user.Subject) // with no page; each browser's login_hint then chooses its own person
	}
	g := &grant{access: access{crowd.Client(person % crowd.Clients), crowd.Resource(s.company.serverFor(person, 0))}}
	verifier := oauth2.GenerateVerifier()
	back, err := sandbox.NewBrowser("").Authorize(ctx, s.issuer()+metadata.AuthorizePath+"?"+url.Values{
		"response_type": {"code"}, "client_id": {g.client}, "redirect_uri": {sandbox.LoopbackRedirect}, "resource": {g.resource}, "scope": {scope},
		"code_challenge": {oauth2.S256ChallengeFromVerifier(verifier)}, "code_challenge_method": {"S256"}, "login_hint": {user.Email},
	}.Encode())
	if err != nil {
		return nil, err
	}
	if !back.Query().Has("code") {
		return nil, fmt.Errorf("signing in led to %s", back)
	}
	return g, g.redeem(s, c, person, url.Values{
		"grant_type": {"authorization_code"}, "code": {back.Query().Get("code")}, "code_verifier": {verifier},
		"client_id": {g.client}, "redirect_uri": {sandbox.LoopbackRedirect}, "resource": {g.resource},
	}.Encode())
}
