package receipt

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/emas/emas/internal/revocation"
	"github.com/emas/emas/internal/store"
)

const (
	// AttendInterval is how often to call [Book.Attend] while a guard follows the feed.
	AttendInterval = 10 * time.Second
	// A guard refuses everything after 30 s of silence. The rest is for a slow write.
	attendance = AttendInterval + 35*time.Second
)

// A Guard is one running guard of one server.
type Guard struct {
	Resource string `json:"resource"`
	ID       string `json:"id"`
	Name     string `json:"name"`
	Mode     string `json:"mode"`
}

// key covers the resource, so that no server's credential speaks for another's guard.
func (g Guard) key() string {
	sum := sha256.Sum256([]byte(g.Resource + "\x00" + g.ID))
	return hex.EncodeToString(sum[:10])
}

// A presence is the time in which a guard may have been letting requests through.
type presence struct {
	Guard
	Since time.Time `json:"since"`
	Until time.Time `json:"until"`

	filedAs string // the guard's key, in a roster
}

const (
	presences store.Table[presence] = "guard"
	guardKeys store.Index           = "guard"
	// Members are a receipt's id, a guard's key and the time, with slashes between.
	confirmations store.Index = "confirmation"
)

// Attend records that a guard follows the feed, so that receipts wait for it.
func (b Book) Attend(ctx context.Context, g Guard) error {
	return b.Store.Update(ctx, func(tx *store.Tx) error {
		now := time.Now()
		p := &presence{Guard: g, Since: now, Until: now.Add(attendance)}
		if old, err := presences.Get(tx, g.key()); err == nil && old.Until.After(now) {
			p.Since = old.Since
		} else if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
		expires := p.Until.Add(revocation.Retention)
		guardKeys.Add(tx, g.key(), expires)
		return presences.Put(tx, g.key(), p, expires)
	})
}

// Confirm records that a guard has put some receipts in force.
func (b Book) Confirm(ctx context.Context, g Guard, ids []string) error {
	now := time.Now()
	return b.Store.Update(ctx, func(tx *store.Tx) error {
		for _, id := range ids {
			confirmations.Add(tx, fmt.Sprintf("%s/%s/%d", id, g.key(), now.UnixMicro()), now.Add(revocation.Retention))
		}
		return nil
	})
}

// confirmationsOf returns when each guard first confirmed a receipt.
func confirmationsOf(tx *store.Tx, id string) (map[string]time.Time, error) {
	members, err := every(tx, confirmations, id+"/")
	first := map[string]time.Time{}
	for _, m := range slices.Backward(members) {
		key, at, _ := strings.Cut(m[len(id)+1:], "/")
		micros, _ := strconv.ParseInt(at, 10, 64) // Confirm wrote it
		first[key] = time.UnixMicro(micros)
	}
	return first, err
}

// A roster returns the guards of each resource. It reads them once, when first needed.
type roster func() (map[string][]*presence, error)

func (b Book) roster(ctx context.Context) roster {
	return sync.OnceValues(func() (map[string][]*presence, error) {
		tx := b.Store.View(ctx)
		keys, err := every(tx, guardKeys, "")
		if err != nil {
			return nil, err
		}
		all, err := presences.GetAll(tx, keys)
		slices.SortStableFunc(all, func(a, b *presence) int { return cmp.Compare(a.Name, b.Name) })
		byResource := map[string][]*presence{}
		for _, p := range all {
			p.filedAs = p.key()
			byResource[p.Resource] = append(byResource[p.Resource], p)
		}
		return byResource, err
	})
}

// every returns all of an index's members that start with prefix.
func every(tx *store.Tx, index store.Index, prefix string) ([]string, error) {
	const most = 1_000_000
	return index.Page(tx, prefix, "", most)
}
