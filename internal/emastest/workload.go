package emastest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"

	"github.com/emas/emas/internal/token"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// MakeWorkload has the named client authenticate with a platform's JWT, and returns one.
func (e *Env) MakeWorkload(name string) (jwt string) {
	e.t.Helper()
	const platform = "https://platform.example"
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	e.Must(err)
	signer, err := token.NewSigner(key)
	e.Must(err)
	keys, err := json.Marshal(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{signer.Public()}})
	e.Must(err)
	e.Web.Publish(platform+"/keys", string(keys))
	e.Reconfigure(func(cfg *configv1.Config) {
		cfg.WorkloadIssuers = []*configv1.WorkloadIssuer{{Name: "platform", Issuer: platform, JwksUri: platform + "/keys"}}
	})
	e.EditPolicy(func(p *policyv1.Policy) {
		for _, client := range p.Clients {
			if client.Name == name {
				client.Workload = &policyv1.Workload{Issuer: "platform", Owner: Dana.Email, Claims: map[string]string{"sub": name}}
			}
		}
	})
	jwt, err = signer.SignJSON("JWT", fmt.Appendf(nil, `{"iss":%q,"sub":%q,"aud":%q,"exp":%d}`, platform, name, e.Issuer, time.Now().Add(time.Hour).Unix()))
	e.Must(err)
	return jwt
}
