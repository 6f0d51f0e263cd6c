package policy

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/emas/emas/internal/jwks"
	"github.com/emas/emas/internal/problem"
	"github.com/emas/emas/internal/token"
	"github.com/emas/emas/internal/uri"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// ServerIDPrefix starts the client_id of a server's credential.
const ServerIDPrefix = "srv_"

// These need no encoding in HTTP Basic authentication, where clients disagree.
var clientIDPattern = regexp.MustCompile(`^[A-Za-z0-9._~-]{1,128}$`)

// CheckClientID says why no client could have this id. Its error reads on from the id.
func CheckClientID(id string) error {
	switch {
	case uri.IsDocumentID(id):
		return uri.CheckDocumentID(id)
	case !clientIDPattern.MatchString(id):
		return errors.New("must be an https URL, or up to 128 ASCII letters, digits, dots, dashes and underscores")
	case strings.HasPrefix(id, ServerIDPrefix) || strings.HasPrefix(id, token.PersonPrefix):
		return errors.New("starts like the id of a server or a person; choose another")
	}
	return nil
}

func (c *checker) client(path string, doc *policyv1.Client, ids map[string]string) {
	if !c.clientID(path, doc) {
		return
	}
	clients := compileClient(doc, c.deployment.Issuer)
	for _, client := range clients {
		c.unique(path+".client_id", client.ID, ids)
	}
	client := clients[0]
	c.grantTypes(path, client)
	c.redirects(path, client)
	c.clientKeys(path, client)
	c.workload(path+".workload", client)
	if doc.DefaultServer != "" {
		c.serverNamed(path+".default_server", doc.DefaultServer)
	}
	if doc.SkipConsent && (client.Fetched() || doc.Preset != "" || slices.ContainsFunc(doc.RedirectUris, uri.IsLoopbackRedirect)) {
		c.Add(path+".skip_consent", "is only for a pre-registered client with https redirects, because anyone can start another client's sign-in; remove it")
	}
}

// clientID reports whether the client has one sound source for its id.
func (c *checker) clientID(path string, doc *policyv1.Client) bool {
	before := len(c.List)
	id := doc.ClientId
	_, knownPreset := presets[doc.Preset]
	switch {
	case doc.Preset != "" && (id != "" || doc.Hosted), id != "" && doc.Hosted:
		c.Add(path, "has more than one of client_id, preset and hosted; each sets the id, so keep one")
	case doc.Preset != "" && !knownPreset:
		c.unknown(path+".preset", "preset", doc.Preset, maps.Keys(presets), "use one of "+strings.Join(PresetNames(), ", "))
	case doc.Hosted && !clientIDPattern.MatchString(doc.Name):
		c.Add(path+".name", "is part of a hosted client's URL; use only ASCII letters, digits, dots, dashes and underscores")
	case doc.Preset != "" || doc.Hosted:
	case id == "":
		c.Add(path+".client_id", "needs a client_id, a preset or hosted: true")
	default:
		if err := CheckClientID(id); err != nil {
			c.Add(path+".client_id", fmt.Sprintf("%q %v", id, err))
		}
	}
	return len(c.List) == before
}

func (c *checker) grantTypes(path string, client *Client) {
	path += ".grant_types"
	for i, name := range client.GrantTypes {
		if !slices.Contains(grantTypes, name) {
			c.unknown(problem.At(path, i), "grant type", name, slices.Values(grantTypes), "use one of "+strings.Join(grantTypes, ", "))
		}
	}
	if client.Doc.PublicIdJag && !client.MayUse(IDJAG) {
		c.Add(path, "needs id_jag, since public_id_jag is set")
	}
	if client.MayUse(TokenExchange) && !client.MayUse(AuthorizationCode) {
		c.Add(path, "needs authorization_code too, since token_exchange starts from a sign-in")
	}
	if client.MayUse(ClientCredentials) && (client.Fetched() || client.Preset != nil) {
		c.Add(path, "client_credentials is only for a pre-registered or hosted client, because a published client's id and keys serve all of its customers")
	}
}

func (c *checker) redirects(path string, client *Client) {
	path += ".redirect_uris"
	for i, redirect := range client.Doc.RedirectUris {
		if err := uri.CheckRedirect(redirect); err != nil {
			c.Add(problem.At(path, i), fmt.Sprintf("%q %v", redirect, err))
		}
	}
	if len(client.Doc.RedirectUris) == 0 && client.MayUse(AuthorizationCode) && !client.Fetched() && client.Preset == nil {
		c.Add(path, "needs redirect_uris, or grant_types without authorization_code if no browser is sent back to it")
	}
}

func (c *checker) clientKeys(path string, client *Client) {
	doc := client.Doc
	switch {
	case doc.Jwks == "" && doc.JwksUri == "":
	case client.Fetched():
		c.Add(path, "takes its keys from its document; remove jwks and jwks_uri")
	case doc.Jwks != "" && doc.JwksUri != "":
		c.Add(path+".jwks", "cannot stand beside jwks_uri; keep one")
	case doc.Jwks != "":
		if _, err := jwks.ParseSet([]byte(doc.Jwks)); err != nil {
			c.Add(path+".jwks", fmt.Sprintf("must be a JWK Set of public keys: %v", err))
		}
	default:
		if u, err := uri.ParseSecure(doc.JwksUri); err != nil || u.Scheme != "https" {
			c.Add(path+".jwks_uri", fmt.Sprintf("%q must be an https URL", doc.JwksUri))
		}
	}
}
