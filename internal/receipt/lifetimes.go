package receipt

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/emas/emas/internal/store"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

// A lifetime says how long a server's tokens last. The policy in force is not
// enough, since tokens outlive the policy that they were issued under.
type lifetime struct {
	Name    string `json:"name"`
	Seconds int64  `json:"seconds"` // 0 once the server has left the policy
	// Earlier is when the last token of an earlier, longer lifetime expires.
	Earlier int64 `json:"earlier,omitzero"`
}

func (l lifetime) lastExpiry(now time.Time) int64 { return max(l.Earlier, now.Unix()+l.Seconds) }

const lifetimes store.Table[map[string]lifetime] = "token-lifetimes" // by resource

// lifetimes returns those that are stored, and the same brought up to date with the policy.
func (b Book) lifetimes(tx *store.Tx, now time.Time) (stored, current map[string]lifetime, err error) {
	if found, err := lifetimes.Get(tx, only); err == nil {
		stored = *found
	} else if !errors.Is(err, store.ErrNotFound) {
		return nil, nil, err
	}
	current = map[string]lifetime{}
	for _, s := range b.Registry.Cached().Policy.Doc.Servers {
		usual := cmp.Or(s.AccessTokenLifetime, b.Config.Lifetimes.AccessToken)
		current[s.Resource] = lifetime{Name: s.Name, Seconds: max(usual.Seconds, s.IdJagTokenLifetime.GetSeconds())}
	}
	for resource, old := range stored {
		l := current[resource]
		if l.Name, l.Earlier = cmp.Or(l.Name, old.Name), old.Earlier; l.Seconds < old.Seconds {
			l.Earlier = old.lastExpiry(now)
		}
		if l.lastExpiry(now) > now.Unix() {
			current[resource] = l
		}
	}
	return stored, current, nil
}

// NoteLifetimes remembers the token lifetimes in force. Call it often.
func (b Book) NoteLifetimes(ctx context.Context) error {
	return b.Store.Update(ctx, func(tx *store.Tx) error {
		stored, current, err := b.lifetimes(tx, time.Now())
		if err != nil || maps.Equal(stored, current) {
			return err
		}
		return lifetimes.Put(tx, only, &current, time.Time{})
	})
}

// exposed returns the servers that may hold a live token which came from the
// resource, or from anywhere if that is empty.
func (b Book) exposed(tx *store.Tx, resource string, now time.Time) ([]*adminv1.ServerReceipt, error) {
	_, current, err := b.lifetimes(tx, now)
	policy := b.Registry.Cached().Policy
	var servers []*adminv1.ServerReceipt
	for at, l := range current {
		switch server := policy.ServerAt(at); {
		case resource != "" && resource != at && (server == nil || !policy.Concerns(server, resource)):
		case server != nil && server.External != nil:
			servers = append(servers, &adminv1.ServerReceipt{Name: l.Name, Resource: at, State: External})
		default:
			servers = append(servers, &adminv1.ServerReceipt{Name: l.Name, Resource: at, LastTokenExpires: &timestamppb.Timestamp{Seconds: l.lastExpiry(now)}})
		}
	}
	slices.SortFunc(servers, func(a, b *adminv1.ServerReceipt) int { return cmp.Compare(a.Name, b.Name) })
	return servers, err
}
