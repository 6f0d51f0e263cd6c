package authz_test

import (
	"testing"
	"time"

	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/sandbox"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

func TestWorkload(t *testing.T) {
	t.Parallel()
	const issuer, subject = "https://token.actions.example", "repo:acme/reports:ref:refs/heads/main"
	e := emastest.Start(t, emastest.Options{Configure: func(cfg *configv1.Config) {
		cfg.WorkloadIssuers = []*configv1.WorkloadIssuer{{Name: "ci", Issuer: issuer, JwksUri: issuer + "/keys"}}
	}})
	key := newKeyPair(t)
	e.Web.Publish(issuer+"/keys", key.jwks())
	e.EditPolicy(func(p *policyv1.Policy) {
		p.Clients[2].Workload = &policyv1.Workload{Issuer: "ci", Owner: dana.Email, Claims: map[string]string{"sub": subject, "repository_id": "42"}}
	})
	claims := func(pairs ...string) []byte {
		return claimsWith(t, append([]string{
			"iss", quoted(issuer), "sub", quoted(subject), "aud", "[" + quoted(e.Issuer) + "]", "exp", seconds(time.Hour), "repository_id", `"42"`,
		}, pairs...)...)
	}
	send := func(jwt string) *sandbox.Reply { return e.Token(e.MachineForm("", asserting(jwt)...)) }
	good := key.sign("JWT", claims())
	e.Works(e.OK(send(good)).AccessToken)
	for reason, jwt := range map[string]string{
		"sub is":           key.sign("JWT", claims("sub", quoted(subject+"-fork"))),
		"repository_id is": key.sign("JWT", claims("repository_id", "")),
		"is 42, not":       key.sign("JWT", claims("repository_id", "42")),
		"iss is":           key.sign("JWT", claims("iss", `"https://other.example"`)),
		"aud is":           key.sign("JWT", claims("aud", `"https://kubernetes.default.svc"`)),
		"expired":          key.sign("JWT", claims("exp", seconds(-time.Hour))),
		"away":             key.sign("JWT", claims("exp", seconds(365*24*time.Hour))),
		"signature":        newKeyPair(t).sign("JWT", claims()),
		"confidential":     "",
	} {
		wantIn(t, e.Reason(e.Refused(send(jwt), "invalid_client").Ref), reason)
	}

	e.EditPolicy(func(p *policyv1.Policy) { p.Clients[2].Workload.StopWithOwner = true })
	wantIn(t, e.Reason(e.Refused(send(good), "unauthorized_client").Ref), "0 people")
	e.Flow(dana).Code()
	running := e.OK(send(good)).AccessToken
	e.Works(running)
	_, err := e.Admin.OffboardPerson(t.Context(), &adminv1.OffboardPersonRequest{User: dana.Email})
	e.Must(err)
	e.Dies(running)
	wantIn(t, e.Reason(e.Refused(send(good), "unauthorized_client").Ref), "offboarded")
}
