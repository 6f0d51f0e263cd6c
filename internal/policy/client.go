package policy

import (
	"cmp"
	"slices"

	"github.com/emas/emas/internal/uri"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// The grant types, as policy spells them.
const (
	AuthorizationCode = "authorization_code"
	RefreshToken      = "refresh_token"
	ClientCredentials = "client_credentials"
	IDJAG             = "id_jag"
	TokenExchange     = "token_exchange"
	DeviceCode        = "device_code"
)

var grantTypes = []string{AuthorizationCode, RefreshToken, ClientCredentials, IDJAG, TokenExchange, DeviceCode}

// A Client is one client_id that policy lists.
type Client struct {
	Doc        *policyv1.Client
	Name       string
	ID         string
	Title      string // empty if only its document knows
	GrantTypes []string
	AllScopes  bool
	Preset     *Registration // nil without a preset
}

// HostedClientID is the URL at which emas serves a hosted client's document.
func HostedClientID(issuer, name string) string {
	return issuer + "/clients/" + name + ".json"
}

func clientName(doc *policyv1.Client) string { return cmp.Or(doc.Name, doc.Preset) }

func compileClient(doc *policyv1.Client, issuer string) []*Client {
	preset := presets[doc.Preset]
	c := Client{
		Doc:        doc,
		Name:       clientName(doc),
		ID:         doc.ClientId,
		Title:      cmp.Or(doc.Title, preset.title),
		GrantTypes: doc.GrantTypes,
		AllScopes:  doc.GetAllScopes() || doc.AllScopes == nil && preset.cannotStepUp,
	}
	if len(c.GrantTypes) == 0 {
		c.GrantTypes = []string{AuthorizationCode, RefreshToken}
	}
	if doc.Hosted {
		c.ID = HostedClientID(issuer, c.Name)
	}
	if doc.Preset == "" {
		return []*Client{&c}
	}
	var clients []*Client
	for _, registration := range preset.registrations {
		c := c
		c.ID, c.Preset = registration.ID, &registration
		clients = append(clients, &c)
	}
	return clients
}

// Fetched reports whether the client is described by a document on another host.
func (c *Client) Fetched() bool { return uri.IsDocumentID(c.ID) && !c.Doc.Hosted }

// TakesSecret reports whether the client has no stronger way to authenticate.
// Giving it one retires its secrets.
func (c *Client) TakesSecret() bool {
	return !uri.IsDocumentID(c.ID) && c.Doc.Jwks == "" && c.Doc.JwksUri == "" && c.Doc.Workload == nil
}

// MayUse reports whether the client may use a grant type.
func (c *Client) MayUse(grantType string) bool { return slices.Contains(c.GrantTypes, grantType) }

// ServesPeople reports whether the client can get a token for a person.
func (c *Client) ServesPeople() bool {
	return c.MayUse(AuthorizationCode) || c.MayUse(DeviceCode) || c.MayUse(IDJAG)
}
