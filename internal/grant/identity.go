package grant

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/emas/emas/internal/refusal"
	"github.com/emas/emas/internal/registry"
	"github.com/emas/emas/internal/store"
	"github.com/emas/emas/internal/token"
)

const (
	idJAGLifetime   = 5 * time.Minute
	idTokenLifetime = time.Hour
	idTokenType     = "JWT"
)

// A Profile is what a client that signed a person in may know of them.
type Profile struct {
	Subject string `json:"sub"`
	Email   string `json:"email,omitzero"`
	Name    string `json:"name,omitzero"`
}

// ProfileOf returns what the scopes of an identity token allow.
func ProfileOf(c *token.Claims) Profile {
	p := Profile{Subject: c.Subject}
	if slices.Contains(c.Scopes(), "email") {
		p.Email = c.Email
	}
	if slices.Contains(c.Scopes(), "profile") {
		p.Name = c.Name
	}
	return p
}

// An identity is the payload of an ID token or an ID-JAG. Both go to outside
// parties, so neither has roles or counters.
type identity struct {
	Issuer string `json:"iss"`
	Profile
	Audience string   `json:"aud"`
	IssuedAt int64    `json:"iat"`
	Expires  int64    `json:"exp"`
	AuthTime int64    `json:"auth_time,omitzero"`
	ACR      string   `json:"acr,omitzero"`
	AMR      []string `json:"amr,omitempty"`

	Nonce string `json:"nonce,omitzero"`
	Grant string `json:"gid,omitzero"`

	ID       string             `json:"jti,omitzero"`
	ClientID string             `json:"client_id,omitzero"`
	Resource string             `json:"resource,omitzero"`
	Scope    string             `json:"scope,omitzero"`
	Key      token.Confirmation `json:"cnf,omitzero"`
}

func identityOf(c *token.Claims) *identity {
	return &identity{Issuer: c.Issuer, IssuedAt: c.IssuedAt, Expires: c.Expires, AuthTime: c.AuthTime, ACR: c.ACR, AMR: c.AMR}
}

func (id *identity) sign(signer *token.Signer, typ string) (string, error) {
	payload, err := json.Marshal(id)
	if err != nil {
		return "", err
	}
	return signer.SignJSON(typ, payload)
}

func signIDJAG(r *Request, c *token.Claims) (string, error) {
	id := identityOf(c)
	id.Profile, id.Audience, id.ID = Profile{Subject: c.Subject, Email: c.Email}, r.Server.External.Issuer, c.ID
	id.ClientID, id.Resource, id.Scope, id.Key = r.Server.ClientIDThere(r.Client), r.Server.Resource, c.Scope, c.Key
	if id.ClientID == "" {
		return "", refusal.InvalidTarget.Say("This client has no id at that server's authorization server.").
			Because("add " + r.Client.Name + " to external.client_ids of " + r.Server.Name)
	}
	return id.sign(r.State.Keys.Signer(cmp.Or(r.Server.SigningAlgorithm, token.RS256)), token.IDJAGType)
}

// IDToken returns the ID token that goes with an access token for userinfo.
func IDToken(state *registry.State, c *token.Claims, nonce string) (string, error) {
	id := identityOf(c)
	id.Profile, id.Audience, id.Nonce, id.Grant = ProfileOf(c), c.ClientID, nonce, c.Grant
	id.Expires = c.IssuedAt + int64(idTokenLifetime.Seconds())
	return id.sign(state.Keys.Signer(token.RS256), idTokenType)
}

var errIDToken = refusal.InvalidGrant.Say("The ID token is not valid or has expired.")

// PresentIDToken returns the grant that one of our ID tokens came from, or a
// refusal. Whether that grant still stands is the caller's to check.
func (s *Service) PresentIDToken(tx *store.Tx, state *registry.State, raw string) (Presented, error) {
	var id identity
	payload, _, err := state.Keys.Public.Open(idTokenType, raw)
	if err != nil || json.Unmarshal(payload, &id) != nil || id.Issuer != s.Issuer || time.Now().Unix() >= id.Expires {
		return Presented{}, errIDToken
	}
	g, err := grants.Get(tx, id.Grant)
	if errors.Is(err, store.ErrNotFound) {
		return Presented{}, errIDToken.Because("its grant has expired")
	} else if err != nil {
		return Presented{}, err
	}
	return Presented{g, g.Generation}, nil
}
