package grant

import (
	"context"
	"errors"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/internal/directory"
	"github.com/emas/emas/internal/journal"
	"github.com/emas/emas/internal/refusal"
	"github.com/emas/emas/internal/registry"
	"github.com/emas/emas/internal/revocation"
	"github.com/emas/emas/internal/store"
	"github.com/emas/emas/internal/token"
)

// A Grant is one approval by one person, of one client for one server. The
// one record is the code, the family of refresh tokens and what the person
// thinks of as a connection.
type Grant struct {
	ID       string    `json:"id"`
	Person   string    `json:"person"`
	SignIn   string    `json:"sign_in"`
	Client   string    `json:"client"`
	Resource string    `json:"resource"`
	Scopes   []string  `json:"scopes"`
	Roles    []string  `json:"roles"`    // that gave its latest token
	Revision uint64    `json:"revision"` // when its latest token was given
	Created  time.Time `json:"created"`
	Used     time.Time `json:"used"`
	Expires  time.Time `json:"expires"`
	Ended    string    `json:"ended,omitzero"` // why
	// ApprovedUntil is how long the person allowed it both separated labels.
	ApprovedUntil time.Time `json:"approved_until,omitzero"`

	Challenge   string `json:"challenge"`
	RedirectURI string `json:"redirect_uri"`
	Nonce       string `json:"nonce,omitzero"` // for its first ID token
	// Key is the thumbprint of the DPoP key without which its code or refresh tokens are no good.
	Key string `json:"key,omitzero"`
	// Proven is set if its client authenticated, as it then always must.
	Proven   bool `json:"proven,omitzero"`
	Failures int  `json:"failures,omitzero"` // to redeem the code

	Salt string `json:"salt"`
	// Generation 0 is the code. Each later one is a refresh token.
	Generation uint64     `json:"generation"`
	Rotations  []rotation `json:"rotations,omitempty"`
}

const (
	grants store.Table[Grant] = "grant"
	// Members are the person's id, the id of a grant that has been redeemed, and
	// the tags of its resource and client, with slashes between.
	byPerson store.Index = "grant-by-person"
)

const (
	codeLifetime = time.Minute
	// An ended grant is kept for a while, to explain the refusals that follow.
	endedRetention = 24 * time.Hour
)

func (g *Grant) indexEntry() string {
	return g.Person + "/" + g.ID + "/" + tag(g.Resource) + "/" + tag(g.Client)
}

// A tag lets a search pass over most grants without reading them.
func tag(text string) string { return strconv.FormatUint(uint64(crc32.ChecksumIEEE([]byte(text))), 36) }

// readEntry splits a member of byPerson.
func readEntry(member string) (id, resourceTag, clientTag string) {
	_, rest, _ := strings.Cut(member, "/")
	id, rest, _ = strings.Cut(rest, "/")
	resourceTag, clientTag, _ = strings.Cut(rest, "/")
	return id, resourceTag, clientTag
}

func (g *Grant) save(tx *store.Tx) error {
	expires := g.Expires
	switch {
	case g.Ended != "":
		expires = time.Now().Add(endedRetention)
	case g.Generation == 0:
		expires = g.Created.Add(codeLifetime)
	}
	return grants.Put(tx, g.ID, g, expires)
}

// Get returns the grant with that id, or [store.ErrNotFound].
func (s *Service) Get(tx *store.Tx, id string) (*Grant, error) { return grants.Get(tx, id) }

// ErrOver is the refusal for a code or refresh token that will never work again.
var ErrOver = refusal.InvalidGrant.Say("The code or refresh token is not valid, has expired or was revoked. Sign in again.")

// Session returns the session behind a grant, or a refusal if the grant is over.
func (s *Service) Session(tx *store.Tx, state *registry.State, g *Grant) (*directory.Session, error) {
	ended := func(t revocation.Target) bool { return state.Ended(t, g.Revision) }
	switch server := state.Policy.ServerAt(g.Resource); {
	case server != nil && server.Resource != g.Resource:
		return nil, ErrOver.Because("the server's resource is now spelt " + server.Resource)
	case g.Ended != "":
		return nil, ErrOver.Because("the grant was ended: " + g.Ended)
	case time.Since(g.Used) > s.Lifetimes.GrantIdle.AsDuration():
		return nil, ErrOver.Because("the grant was idle for too long")
	case ended(revocation.Client(g.Client)):
		return nil, ErrOver.Because("the client was revoked")
	case ended(revocation.Server(g.Resource)):
		return nil, ErrOver.Because("the server was revoked")
	case slices.ContainsFunc(g.Roles, func(role string) bool { return ended(revocation.Role(role)) }):
		return nil, ErrOver.Because("one of its roles was revoked")
	}
	return s.Directory.Session(tx, state, g.Person, g.SignIn)
}

// Touch keeps a grant from going idle while it is used without being refreshed.
func (s *Service) Touch(tx *store.Tx, g *Grant) error {
	if time.Since(g.Used) < s.Lifetimes.GrantIdle.AsDuration()/100 {
		return nil
	}
	g.Used = time.Now()
	return g.save(tx)
}

// End ends a grant and its access tokens. The event gives the actor and the reason.
func (s *Service) End(tx *store.Tx, g *Grant, event audit.Event) error {
	cutoff := revocation.Grant(g.Resource, g.ID).Below(revocation.Ever)
	if g.Ended != "" {
		return journal.Cut(tx, cutoff) // the first commit may not have been replicated
	}
	g.Ended = event.Reason
	event.Type, event.Grant, event.Person, event.Client = "grant.ended", g.ID, g.Person, g.Client
	event.Server = s.serverName(g.Resource)
	byPerson.Remove(tx, g.indexEntry())
	return errors.Join(
		g.save(tx),
		journal.Cut(tx, cutoff),
		s.Audit.Record(tx, event),
	)
}

// EndToken ends one access token.
func (s *Service) EndToken(tx *store.Tx, c *token.Claims, event audit.Event) error {
	event.Type, event.Token, event.Grant, event.Server = audit.TokenRevoked, c.ID, c.Grant, s.serverName(c.Audience)
	return errors.Join(journal.Cut(tx, revocation.Token(c.Audience, c.ID).Below(revocation.Ever)), s.Audit.Record(tx, event))
}

func (s *Service) serverName(resource string) string {
	if server := s.Registry.Cached().Policy.ServerAt(resource); server != nil {
		return server.Name
	}
	return ""
}

// Live returns a person's grants that could still be refreshed.
func (s *Service) Live(ctx context.Context, state *registry.State, personID string) ([]*Grant, error) {
	const most = 10_000
	tx := s.Store.View(ctx)
	ids, err := byPerson.Page(tx, personID+"/", "", most)
	if err != nil {
		return nil, err
	}
	for i := range ids {
		ids[i], _, _ = readEntry(ids[i])
	}
	live, err := s.live(tx, state, ids)
	slices.SortFunc(live, func(a, b *Grant) int { return b.Used.Compare(a.Used) })
	return live, err
}

func (s *Service) live(tx *store.Tx, state *registry.State, ids []string) ([]*Grant, error) {
	all, err := grants.GetAll(tx, ids)
	if err != nil {
		return nil, err
	}
	var live []*Grant
	for _, g := range all {
		if ok, err := s.isLive(tx, state, g); err != nil {
			return nil, err
		} else if ok {
			live = append(live, g)
		}
	}
	return live, nil
}

func (s *Service) isLive(tx *store.Tx, state *registry.State, g *Grant) (bool, error) {
	_, err := s.Session(tx, state, g)
	if _, refused := errors.AsType[*refusal.Error](err); refused {
		return false, nil
	}
	return err == nil, err
}
