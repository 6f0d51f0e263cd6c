package main

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"fmt"
	mathrand "math/rand/v2"
	"net/url"
	"sync"
	"time"

	"github.com/emas/emas/internal/bench/crowd"
	"github.com/emas/emas/internal/token"
	"github.com/emas/emas/metadata"
)

func init() {
	scenarios = append(scenarios, scenario{
		name: "id-jag", entrants: []entrant{emasOnBolt, floor},
		prepare: prepareIDJAG, targets: []target{cpuAtMost(1.6, floorName)},
	})
}

const assertionsPerRound = 5000

// floorAsserter signs the floor's assertions. The sample provider signs those for emas.
var floorAsserter = sync.OnceValue(func() *token.Signer {
	key, _ := rsa.GenerateKey(rand.Reader, 2048) // only a smaller size can fail
	signer, _ := token.NewSigner(key)
	return signer
})

func prepareIDJAG(ctx context.Context, s *server) (*workload, error) {
	issuer, sign := "https://idp.acme.example", floorAsserter().SignJSON
	if s.idp != nil {
		//nolint:unparam // it has the type of SignJSON
		issuer, sign = s.idp.Issuer(), func(typ string, claims []byte) (string, error) { return s.idp.Sign(typ, claims), nil }
	}
	if s.idp != nil && !s.filled { // assertions carry no groups, so everyone has signed in once
		if err := signEveryoneIn(ctx, s); err != nil {
			return nil, err
		}
	}
	var batch [assertionsPerRound]jobRequest
	assert := func(_ *conn, n int) error {
		person, job, now := mathrand.N(s.company.People), s.jobs[n%len(s.jobs)], time.Now().Unix()
		user := s.company.Person(person)
		want := access{job.ID, crowd.Resource(s.company.serverFor(person, n))}
		assertion, err := sign(token.IDJAGType, fmt.Appendf(nil,
			`{"iss":%q,"sub":%q,"aud":%q,"client_id":%q,"resource":%q,"scope":%q,"email":%q,"iat":%d,"exp":%d,"jti":%q}`,
			issuer, user.Subject, s.issuer(), job.ID, want.resource, scope, user.Email, now, now+300, rand.Text()))
		form := url.Values{"grant_type": {metadata.JWTBearerGrant}, "assertion": {assertion}, "resource": {want.resource}, "scope": {scope}}
		batch[n] = jobRequest{request: request{metadata.TokenPath, job.header(), form.Encode()}, access: want}
		return err
	}
	return &workload{
		requests:    len(batch),
		beforeRound: func() error { return setUp(ctx, s, len(batch), assert) },
		exchange: func(c *conn, n int) error {
			_, err := s.requestToken(c, n, batch[n].request, batch[n].access)
			return err
		},
	}, nil
}
