// Package directory knows people: who they are, what their identity provider
// last said about them, and whether their access has been taken away.
package directory

import (
	"crypto/sha256"
	"encoding/base32"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/emas/emas/idp"
	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/internal/receipt"
	"github.com/emas/emas/internal/registry"
	"github.com/emas/emas/internal/store"
	"github.com/emas/emas/internal/token"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

// A Directory reads and changes people. It is safe for concurrent use.
type Directory struct {
	Store     *store.Store
	Registry  *registry.Registry
	Audit     *audit.Log
	Providers []*idp.Provider
	Config    *configv1.Config
	Logger    *slog.Logger

	groupNames atomic.Pointer[groupNames]
	receipts   receipt.Memo
}

// Receipts returns the book that changes to people are entered in.
func (d *Directory) Receipts() receipt.Book {
	return receipt.Book{Store: d.Store, Registry: d.Registry, Config: d.Config, Memo: &d.receipts}
}

// Provider returns the identity provider of that name, or nil.
func (d *Directory) Provider(name string) *idp.Provider {
	i := slices.IndexFunc(d.Providers, func(p *idp.Provider) bool { return p.Name() == name })
	if i < 0 {
		return nil
	}
	return d.Providers[i]
}

// A Person is one account at one identity provider. The record is never
// deleted, because its counters keep old tokens dead.
type Person struct {
	ID      string `json:"id"`
	IdP     string `json:"idp"`
	Subject string `json:"subject"`

	Email          string `json:"email,omitzero"`
	Name           string `json:"name,omitzero"`
	EmployeeNumber string `json:"employee_number,omitzero"`

	Groups   []string `json:"groups,omitempty"`    // sorted
	AppRoles []string `json:"app_roles,omitempty"` // sorted
	// Confirmed is when the provider last vouched for the person, and
	// GroupsConfirmed when it last gave their groups and app roles.
	Confirmed       time.Time `json:"confirmed,omitzero"`
	GroupsConfirmed time.Time `json:"groups_confirmed,omitzero"`
	GroupsProblem   string    `json:"groups_problem,omitzero"`
	// GroupLeft is when the provider last reported the loss of a group. Older claims may still list it.
	GroupLeft time.Time `json:"group_left,omitzero"`

	// The groups above are those of claims. These are the other two sources.
	Account *Account `json:"account,omitzero"`
	Listing Listing  `json:"listing,omitzero"`

	// While there is a block, the person is refused everything.
	Blocks []Block `json:"blocks,omitempty"`

	// Epoch goes into access tokens, and raising it ends them. Sign-ins from
	// an epoch below Floor are over too, with their grants.
	Epoch   uint64    `json:"epoch"`
	Floor   uint64    `json:"floor,omitzero"`
	Revoked time.Time `json:"revoked,omitzero"`
}

const people store.Table[Person] = "person"

// PersonID returns our id for an account, the same on every replica and in every store.
func PersonID(provider, subject string) string {
	sum := sha256.Sum256([]byte(provider + "\x00" + subject))
	return token.PersonPrefix + strings.ToLower(base32.StdEncoding.EncodeToString(sum[:15]))
}

// About returns an event with the person as its subject.
func (p *Person) About(e audit.Event) audit.Event {
	e.Person, e.Email = p.ID, p.Email
	return e
}
