package authz

import (
	"context"
	"errors"
	"net/http"
	"net/url"

	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/emas/emas/internal/assertion"
	"github.com/emas/emas/internal/clients"
	"github.com/emas/emas/internal/dpop"
	"github.com/emas/emas/internal/grant"
	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/refusal"
	"github.com/emas/emas/internal/store"
	"github.com/emas/emas/internal/trust"
	"github.com/emas/emas/metadata"
)

type tokenResponse struct {
	AccessToken     string `json:"access_token"`
	IssuedTokenType string `json:"issued_token_type,omitzero"`
	TokenType       string `json:"token_type"`
	ExpiresIn       int64  `json:"expires_in"`
	Scope           string `json:"scope"`
	Resource        string `json:"resource"`
	RefreshToken    string `json:"refresh_token,omitzero"`
	IDToken         string `json:"id_token,omitzero"`
}

// An exchange is one request to the token endpoint.
type exchange struct {
	*Server
	*call
	form   url.Values
	client *fositeClient  // who is asking,
	caller *policy.Server // unless it is an MCP server
	proof  *dpop.Proof
	idJAG  *trust.IDJAG
	// detour is a call to the identity provider to make before another attempt.
	detour   func(context.Context) error
	detoured bool

	// These belong to one attempt.
	tx        *store.Tx
	presented grant.Presented
	access    *grant.Access
}

// A grantType is one way to ask for a token.
type grantType struct {
	policyName string
	// prepare, if set, does what needs the network, before any transaction.
	prepare func(*exchange) error
	// run makes one attempt. It ends in issue.
	run func(*exchange) (*tokenResponse, error)
}

var grantTypes = map[string]grantType{
	"authorization_code":        {policy.AuthorizationCode, nil, (*exchange).redeemCode},
	"refresh_token":             {policy.RefreshToken, nil, (*exchange).refresh},
	"client_credentials":        {policy.ClientCredentials, nil, (*exchange).clientCredentials},
	metadata.JWTBearerGrant:     {policy.IDJAG, (*exchange).verifyIDJAG, (*exchange).acceptIDJAG},
	metadata.TokenExchangeGrant: {policy.TokenExchange, nil, (*exchange).exchangeToken},
	metadata.DeviceCodeGrant:    {policy.DeviceCode, nil, (*exchange).pollDevice},
}

var (
	errDetour    = errors.New("the identity provider must be asked first")
	errGrantType = refusal.UnauthorizedClient.Say("This client may not use this grant_type.").
			Because("it is not in the grant_types of the client's entry in policy, or of its document")
)

func (s *Server) token(c *call) error {
	form, creds, err := c.credentialForm()
	if err != nil {
		return err
	}
	x := &exchange{Server: s, call: c, form: form}
	kind, err := x.admit(creds)
	if err != nil {
		return err
	}
	if len(c.r.Header[dpop.Header]) > 0 {
		if x.proof, err = dpop.Verify(c.r.Header, http.MethodPost, s.issuer+metadata.TokenPath, ""); err != nil {
			return refusal.InvalidDPoPProof.Say("Refused: " + err.Error() + ".")
		}
	}
	if kind.prepare != nil {
		if err := kind.prepare(x); err != nil {
			return err
		}
	}
	response, err := x.commit(kind)
	if errors.Is(err, errDetour) {
		if err = x.detour(c.ctx); err == nil {
			x.detoured = true
			response, err = x.commit(kind)
		}
	}
	if err != nil {
		return err
	}
	writeJSON(c.w, http.StatusOK, response)
	return nil
}

// admit authenticates the sender, and returns its grant type if it may use it.
func (x *exchange) admit(creds clients.Credentials) (kind grantType, err error) {
	if x.caller, err = x.authenticateServer(creds); x.caller == nil && err == nil {
		x.client, err = x.authenticate(x.call, creds)
	}
	kind, known := grantTypes[x.form.Get("grant_type")]
	switch x.event.GrantType = kind.policyName; {
	case err != nil:
		return kind, err
	case !x.form.Has("grant_type"):
		return kind, refusal.InvalidRequest.Say("The request has no grant_type.")
	case !known:
		return kind, refusal.UnsupportedGrantType.Say("The grant_type is not supported.")
	case x.caller != nil && kind.policyName != policy.TokenExchange:
		return kind, clients.ErrAuthentication.Because("a server's credential is no client's")
	case x.caller == nil && !x.client.client.MayUse(kind.policyName):
		return kind, errGrantType
	}
	return kind, nil
}

// commit runs the exchange until it commits. A refusal commits too, since it
// may have ended a grant.
func (x *exchange) commit(kind grantType) (response *tokenResponse, refused error) {
	err := x.Store.Update(x.ctx, func(tx *store.Tx) error {
		x.tx = tx
		if response, refused = kind.run(x); refusal.Final(refused) {
			return nil
		}
		return refused
	})
	if err != nil {
		return nil, err
	}
	return response, refused
}

// key returns the thumbprint of the sender's DPoP key, or "" if it sent no proof.
func (x *exchange) key() string {
	if x.proof == nil {
		return ""
	}
	return x.proof.Thumbprint
}

// request starts a request for what the form asks of a client.
func (x *exchange) request(client *policy.Client) (r *grant.Request, err error) {
	r = &grant.Request{State: x.state, Client: client, Key: x.key()}
	r.Scopes, err = x.scopes(x.form)
	return r, err
}

// spend uses up a JWT, or returns the refusal for one that was used before.
func (x *exchange) spend(claims *jwt.Claims, replayed *refusal.Error) error {
	err := assertion.Spend(x.tx, claims)
	if errors.Is(err, assertion.ErrReplayed) {
		return replayed
	}
	return err
}

func (x *exchange) issue(r *grant.Request) (_ *tokenResponse, err error) {
	if p := x.proof; p != nil {
		proof := &jwt.Claims{Issuer: "DPoP " + p.Thumbprint, ID: p.ID, Expiry: jwt.NewNumericDate(p.Expires())}
		if err := x.spend(proof, refusal.InvalidDPoPProof.Say("The DPoP proof has been used before.")); err != nil {
			return nil, err
		}
	}
	if x.access, err = x.Grants.Issue(x.tx, r, x.event); err != nil {
		return nil, x.denied(r, err)
	}
	c := x.access.Claims
	return &tokenResponse{
		AccessToken: x.access.Token, TokenType: c.Type(), ExpiresIn: c.Expires - c.IssuedAt, Scope: c.Scope, Resource: c.Audience,
	}, nil
}

// denied turns policy's refusal into the one that makes a client sign in again.
func (x *exchange) denied(r *grant.Request, err error) error {
	refused := refusal.From(err)
	approvable := r.Grant != nil && errors.Is(err, grant.ErrSeparated)
	if refused.Code != refusal.AccessDenied && refused.Code != refusal.UnmetAuthentication && !approvable {
		return err
	}
	if refused.Code == refusal.AccessDenied && r.Grant != nil {
		if err := x.end("policy no longer permits it"); err != nil {
			return err
		}
	}
	return refused.Under(refusal.InvalidGrant)
}
