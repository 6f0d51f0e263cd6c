package authz_test

import (
	"net/http"
	"testing"

	"github.com/emas/emas/internal/config"
	"github.com/emas/emas/internal/dpop"
	"github.com/emas/emas/internal/sandbox"
	"github.com/emas/emas/metadata"
	"github.com/emas/emas/proto/emas/admin/v1/adminv1connect"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

func TestDPoPAtTheAdminAPI(t *testing.T) {
	e := start(t)
	e.EditPolicy(func(p *policyv1.Policy) {
		p.Roles[2].Access = []*policyv1.Access{{Server: "emas", Scopes: []string{"viewer"}, Clients: []string{"nightly"}}}
	})
	key, form := newKeyPair(t), e.MachineForm(e.ClientSecret("nightly"), "resource", e.Issuer+"/admin")
	bound, plain := e.OK(e.Token(form, "DPoP", key.proof(e.Issuer+metadata.TokenPath))).AccessToken, e.OK(e.Token(form)).AccessToken
	rpc := config.AdminURL(e.Config) + adminv1connect.AdminServiceGetCallerProcedure
	call := func(authorization, proof string) *sandbox.Reply {
		reply, err := sandbox.Do(t.Context(), http.MethodPost, rpc, "{}", "Content-Type", "application/json", "Authorization", authorization, "DPoP", proof)
		e.Must(err)
		return reply
	}
	proof := func(k keyPair, url, token string) string { return k.proof(url, "ath", quoted(dpop.TokenHash(token))) }

	used := proof(key, rpc, bound)
	wantIn(t, e.OK(call("DPoP "+bound, used)).Body, "viewer")
	for _, c := range []struct{ authorization, proof, reason string }{
		{"Bearer " + bound, "", "must be sent as DPoP"},
		{"Bearer " + bound, proof(key, rpc, bound), "must be sent as DPoP"},
		{"DPoP " + plain, proof(key, rpc, plain), "any other as Bearer"},
		{"DPoP " + bound, "", "DPoP"},
		{"DPoP " + bound, used, "used before"},
		{"DPoP " + bound, proof(newKeyPair(t), rpc, bound), "not signed by the key"},
		{"DPoP " + bound, proof(key, config.AdminURL(e.Config)+adminv1connect.PolicyServiceGetPolicyProcedure, bound), "htu"},
		{"DPoP " + bound, proof(key, rpc, plain), "ath"},
	} {
		reply := call(c.authorization, c.proof)
		if wantIn(t, reply.Body, c.reason); reply.Status != http.StatusUnauthorized {
			t.Errorf("%s: got %v", c.reason, reply)
		}
	}
}
