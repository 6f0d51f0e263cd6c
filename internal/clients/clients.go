// Package clients turns a client_id that policy lists into a registration, from
// the policy itself, a preset or the client's document, and authenticates it.
package clients

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/internal/jwks"
	"github.com/emas/emas/internal/limit"
	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/refusal"
	"github.com/emas/emas/internal/registry"
	"github.com/emas/emas/internal/safehttp"
	"github.com/emas/emas/internal/store"
	"github.com/emas/emas/internal/trust"
	"github.com/emas/emas/internal/uri"
	"github.com/emas/emas/metadata/cimd"
)

// A Service resolves and authenticates clients. It is safe for concurrent use.
type Service struct {
	audiences []string // that a client assertion may name
	store     *store.Store
	registry  *registry.Registry
	logger    *slog.Logger
	documents *cimd.Cache
	keys      *jwks.Cache
	trust     *trust.Verifier

	watchPace, requestPace *limit.Keyed
	watching               sync.WaitGroup
	closing                context.Context
	close                  context.CancelFunc
}

// New returns a service that fetches documents and keys through web. A client
// assertion must be addressed to one of the audiences.
func New(audiences []string, s *store.Store, r *registry.Registry, web *safehttp.Client, t *trust.Verifier, logger *slog.Logger) *Service {
	closing, cancel := context.WithCancel(context.Background())
	return &Service{
		audiences: audiences, store: s, registry: r, logger: logger,
		documents: cimd.NewCache(web), keys: jwks.NewCache(web), trust: t,
		watchPace: limit.New(1.0/60, 1), requestPace: limit.New(1.0/60, 20),
		closing: closing, close: cancel,
	}
}

// Close stops the checks of documents that are under way.
func (s *Service) Close() {
	s.close()
	s.watching.Wait()
}

// A Client is a listed client with the registration that is in force.
type Client struct {
	*policy.Client
	// Document has the client's name, redirects and keys, whatever their source.
	Document *cimd.Document
	// Public is set if the client may act with no credential.
	Public bool
}

// ErrUnlisted refuses a client that policy does not list.
var ErrUnlisted = refusal.InvalidClient.Say("This client has not been approved for use here.")

// ErrNoPolicy refuses everything until there is a policy.
var ErrNoPolicy = refusal.InvalidClient.Say("emas has no policy yet, so it refuses everything. An admin can apply one with: emas policy apply policy.yaml")

// Resolve returns the client with that id. Only a listed id is ever fetched.
func (s *Service) Resolve(ctx context.Context, state *registry.State, id string) (*Client, error) {
	listed := state.Policy.Client(id)
	switch {
	case state.PolicyVersion == 0:
		return nil, ErrNoPolicy
	case listed == nil:
		return nil, ErrUnlisted.Because("no entry under clients has this client_id")
	}
	doc := Registered(listed)
	if listed.Fetched() {
		var err error
		if doc, err = s.approved(ctx, state, listed); err != nil {
			return nil, err
		}
	}
	public := slices.Contains(doc.AuthMethods, cimd.AuthNone) && !state.HasSecret(registry.ClientOwner(listed))
	return &Client{listed, doc, public}, nil
}

// Registered returns the document that policy or a preset gives a client. It
// is nil for a client that only its own document describes.
func Registered(c *policy.Client) *cimd.Document {
	if c.Fetched() && c.Preset == nil {
		return nil
	}
	doc := &cimd.Document{
		ClientID: c.ID, Name: cmp.Or(c.Title, c.Name), GrantTypes: c.GrantTypes,
		RedirectURIs: c.Doc.RedirectUris, JWKSURI: c.Doc.JwksUri, JWKS: jsontext.Value(c.Doc.Jwks),
		AuthMethods: []string{cimd.AuthNone},
	}
	if p := c.Preset; p != nil {
		doc.RedirectURIs, doc.JWKSURI = p.RedirectURIs, cmp.Or(p.JWKSURI, doc.JWKSURI)
	}
	switch {
	case c.Preset != nil && c.Preset.KeysOptional:
		doc.AuthMethods = append(doc.AuthMethods, cimd.AuthPrivateKeyJWT)
	case c.Doc.Workload != nil:
		doc.AuthMethods = []string{"workload"}
	case doc.JWKSURI != "" || len(doc.JWKS) > 0:
		doc.AuthMethods = []string{cimd.AuthPrivateKeyJWT}
	}
	return doc
}

// DisplayName is the name to show to people.
func (c *Client) DisplayName() string { return cmp.Or(c.Title, c.Document.Name) }

// MayUse reports whether both policy and the client's document allow a grant type.
func (c *Client) MayUse(grantType string) bool {
	browser := grantType == policy.AuthorizationCode || grantType == policy.RefreshToken
	return c.Client.MayUse(grantType) && (!browser || !c.Fetched() || c.Preset != nil || slices.Contains(c.Document.GrantTypes, grantType))
}

// Redirects returns where the client may receive codes: what it has
// registered, narrowed by policy.
func (c *Client) Redirects() []string {
	narrowed := c.Doc.RedirectUris
	if len(narrowed) == 0 {
		return c.Document.RedirectURIs
	}
	return slices.DeleteFunc(slices.Clone(narrowed), func(r string) bool { return !uri.MatchRedirect(c.Document.RedirectURIs, r) })
}

// event starts an audit event that emas itself is the actor of.
func event() audit.Event { return audit.Event{Actor: "emas"} }
