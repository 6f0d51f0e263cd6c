package directory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/emas/emas/idp"
	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/refusal"
	"github.com/emas/emas/internal/store"
)

// The values of groups_source.
const (
	FromClaims    = "claims"
	FromSCIM      = "scim"
	FromDirectory = "directory"
)

// GroupsSource returns where the groups of a provider's people come from.
func (d *Directory) GroupsSource(provider string) string {
	for _, p := range d.Config.IdentityProviders {
		if p.Name == provider {
			return cmp.Or(p.GroupsSource, FromClaims)
		}
	}
	return FromClaims
}

// A Standing is what policy may rely on about a person just now.
type Standing struct {
	policy.Principal
	// GroupsUnknown says why groups or app roles are left out, if they are.
	GroupsUnknown string
}

// ErrBlocked is the refusal for a person who has been offboarded.
var ErrBlocked = refusal.AccessDenied.Say("Your access has been turned off. If you think that is a mistake, give your admin the reference.")

func (p *Person) refuseIfBlocked() error {
	if len(p.Blocks) == 0 {
		return nil
	}
	return ErrBlocked.Because(fmt.Sprintf("blocked by %s since %s; for a rehire, or someone new with a leaver's address, run `emas users reinstate %s`",
		strings.Join(p.BlockedBy(), " and "), p.Blocks[0].Since.UTC().Format(time.RFC3339), p.ID))
}

// Standing returns the person's standing, or a refusal if they may have nothing at all.
func (d *Directory) Standing(p *Person) (s Standing, err error) {
	if err := p.refuseIfBlocked(); err != nil {
		return s, err
	}
	const unconfirmed = "the identity provider has not confirmed their groups recently"
	s.IdP, s.Subject = p.IdP, p.Subject
	claimsFresh := !d.stale(p.GroupsConfirmed)
	if claimsFresh {
		s.AppRoles = p.AppRoles
	} else if len(p.AppRoles) > 0 {
		s.GroupsUnknown = cmp.Or(p.GroupsProblem, unconfirmed)
	}
	switch source := d.GroupsSource(p.IdP); {
	case source == FromClaims && claimsFresh:
		s.Groups = p.Groups
	case source == FromClaims:
		s.GroupsUnknown = cmp.Or(p.GroupsProblem, unconfirmed)
	case source == FromDirectory && !d.stale(p.Listing.Read):
		s.Groups = p.Listing.Groups
	case source == FromDirectory:
		s.GroupsUnknown = cmp.Or(p.Listing.Problem, unconfirmed)
	case p.Account != nil:
		s.Groups, err = d.namesOf(p.Account.Groups)
	}
	return s, err
}

func (d *Directory) stale(confirmed time.Time) bool {
	return time.Since(confirmed) > d.Config.Lifetimes.ClaimsMaxAge.AsDuration()
}

// A Listing is what the provider's directory last said about a person.
type Listing struct {
	Groups  []string  `json:"groups,omitempty"` // sorted
	Read    time.Time `json:"read,omitzero"`
	Problem string    `json:"problem,omitzero"` // with the latest try
	Next    time.Time `json:"next"`             // when to ask again
}

// Clients wait about ten seconds for a token, and a recheck may follow.
const listingTimeout = 5 * time.Second

// GroupsDue reports whether to call [Directory.ReadGroups] before relying on a person's standing.
func (d *Directory) GroupsDue(p *Person) bool {
	return d.GroupsSource(p.IdP) == FromDirectory && len(p.Blocks) == 0 && !time.Now().Before(p.Listing.Next)
}

// ReadGroups asks the provider's directory for a person's groups, if that is
// where they come from, and stores the answer; read the person again afterwards.
// It needs only p's IdP and Subject. An outage is no error, and takes nothing away.
func (d *Directory) ReadGroups(ctx context.Context, p *Person) error {
	if d.GroupsSource(p.IdP) != FromDirectory {
		return nil
	}
	asked, by := time.Now(), audit.Event{Actor: "idp:" + p.IdP}
	callCtx, cancel := context.WithTimeout(ctx, listingTimeout)
	defer cancel()
	listed, verdict := d.Provider(p.IdP).DirectoryGroups(callCtx, p.Subject)
	gone := errors.Is(verdict, idp.ErrAccountGone)
	if verdict != nil && !gone {
		d.Logger.Warn("cannot read a person's groups from the directory", "idp", p.IdP, "person", PersonID(p.IdP, p.Subject), "error", verdict)
	}
	wait := d.Config.Lifetimes.IdpRecheck.AsDuration()
	if verdict != nil {
		wait = min(wait, recheckRetry)
	}
	return d.Store.Update(ctx, func(tx *store.Tx) error {
		_, err := d.edit(tx, p.IdP, p.Subject, func(p *Person) error {
			before := p.Listing
			switch {
			case asked.Before(before.Read):
				return errOutdated
			case verdict != nil && !gone:
				p.Listing.Problem, p.Listing.Next = verdict.Error(), asked.Add(wait)
				return nil
			}
			p.Listing = Listing{Groups: listed, Read: asked, Next: asked.Add(wait)}
			if gone {
				by.Reason = verdict.Error()
				return d.revoke(tx, by, p)
			}
			if !policy.Covers(listed, before.Groups) {
				return d.groupsLost(tx, by, p)
			}
			return nil
		})
		return err
	})
}
