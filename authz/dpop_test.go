package authz_test

import (
	"crypto/rand"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/emas/emas/internal/dpop"
	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/sandbox"
	"github.com/emas/emas/metadata"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// proof returns a DPoP proof for a POST to url, with its claims edited by pairs.
func (k keyPair) proof(url string, pairs ...string) string {
	return k.proofWith((&jose.SignerOptions{EmbedJWK: true}).WithType("dpop+jwt"), url, pairs...)
}

func (k keyPair) proofWith(options *jose.SignerOptions, url string, pairs ...string) string {
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: k.key}, options)
	if err != nil {
		k.t.Fatal(err)
	}
	signed, err := signer.Sign(claimsWith(k.t, append([]string{"jti", quoted(rand.Text()), "htm", `"POST"`, "htu", quoted(url), "iat", seconds(0)}, pairs...)...))
	if err != nil {
		k.t.Fatal(err)
	}
	compact, _ := signed.CompactSerialize() // it has one signature
	return compact
}

func (k keyPair) thumbprint() string { return k.signer.Public().KeyID }

func TestDPoPAtTheTokenEndpoint(t *testing.T) {
	e := start(t)
	key, thief, endpoint := newKeyPair(t), newKeyPair(t), e.Issuer+metadata.TokenPath
	flow := e.Flow(dana, "dpop_jkt", key.thumbprint())
	redemption := flow.Redemption(flow.Code())
	good := key.proof(endpoint)
	for reason, proof := range map[string]string{
		"not a JWT":       "junk",
		"of typ dpop+jwt": key.proofWith(&jose.SignerOptions{EmbedJWK: true}, endpoint),
		"in its header":   key.proofWith((&jose.SignerOptions{}).WithType("dpop+jwt"), endpoint),
		"not signed by":   good[:strings.LastIndex(good, ".")] + thief.proof(endpoint)[strings.LastIndex(good, "."):],
		"lack jti":        key.proof(endpoint, "jti", ""),
		"htm or":          key.proof(endpoint, "htm", `"GET"`),
		"or htu":          key.proof(e.Issuer + metadata.RevokePath),
		"iat is more":     key.proof(endpoint, "iat", seconds(-2*time.Minute)),
		"minute from now": key.proof(endpoint, "iat", seconds(2*time.Minute)),
		"bound to a key":  thief.proof(endpoint),
	} {
		wantIn(t, e.Refused(e.Token(redemption, "DPoP", proof), "invalid_dpop_proof").Description, reason)
	}
	tokens := e.OK(e.Token(redemption, "DPoP", good))
	want(t, "token_type and cnf", tokens.TokenType+" "+e.Claims(tokens.AccessToken).Key.Thumbprint, "DPoP "+key.thumbprint())

	refresh := emastest.RefreshForm(tokens.RefreshToken)
	e.Refused(e.Token(refresh), "invalid_dpop_proof")
	e.Refused(e.Token(refresh, "DPoP", thief.proof(endpoint)), "invalid_dpop_proof")
	wantIn(t, e.Refused(e.Token(refresh, "DPoP", good), "invalid_dpop_proof").Description, "used before")
	e.OK(e.Token(refresh, "DPoP", key.proof(endpoint+"?x=1")))
}

func TestDPoPAtTheGuard(t *testing.T) {
	e := start(t)
	key, secret := newKeyPair(t), e.ClientSecret("nightly")
	bearer := e.OK(e.Token(e.MachineForm(secret))).AccessToken
	bound := e.OK(e.Token(e.MachineForm(secret), "DPoP", key.proof(e.Issuer+metadata.TokenPath))).AccessToken
	call := func(authorization, proof string) *sandbox.Reply {
		reply, err := sandbox.Do(t.Context(), http.MethodPost, e.Tickets.URL, `{"jsonrpc":"2.0","id":1,"method":"ping"}`,
			"Authorization", authorization, "DPoP", proof, "Content-Type", "application/json", "Accept", "application/json, text/event-stream")
		e.Must(err)
		return reply
	}
	ath := []string{"ath", quoted(dpop.TokenHash(bound))}
	good := key.proof(e.Tickets.URL, ath...)
	e.OK(call("DPoP "+bound, good))
	for reason, reply := range map[string]*sandbox.Reply{
		"used before":     call("DPoP "+bound, good),
		"sent as DPoP":    call("Bearer "+bound, key.proof(e.Tickets.URL, ath...)),
		"other as Bearer": call("DPoP "+bearer, key.proof(e.Tickets.URL, "ath", quoted(dpop.TokenHash(bearer)))),
		"not a JWT":       call("DPoP "+bound, ""),
		"ath":             call("DPoP "+bound, key.proof(e.Tickets.URL)),
		"htu":             call("DPoP "+bound, key.proof(e.Wiki.URL, ath...)),
		"is bound to":     call("DPoP "+bound, newKeyPair(t).proof(e.Tickets.URL, ath...)),
	} {
		want(t, reason, reply.Status, http.StatusUnauthorized)
		wantIn(t, reply.Body+reply.Header.Get("WWW-Authenticate"), reason, `DPoP error="invalid_dpop_proof"`)
	}

	e.EditPolicy(func(p *policyv1.Policy) { p.Servers[0].RequireDpop = true })
	e.Dies(bearer)
	e.Refused(e.Token(e.MachineForm(secret)), "invalid_dpop_proof")
	e.EditPolicy(func(p *policyv1.Policy) { p.Servers[0].RequireDpop, p.Clients[2].RequireDpop = false, true })
	e.Refused(e.Token(e.MachineForm(secret)), "invalid_dpop_proof")
}

func TestIDJAGBoundToAKey(t *testing.T) {
	m := startManaged(t, nil)
	key, endpoint := newKeyPair(t), m.Issuer+metadata.TokenPath
	form := m.form(m.idJAG("cnf", `{"jkt":"`+key.thumbprint()+`"}`))
	m.Refused(m.Token(form, "DPoP", newKeyPair(t).proof(endpoint)), "invalid_grant")
	want(t, "token_type", m.OK(m.Token(form, "DPoP", key.proof(endpoint))).TokenType, "DPoP")
}
