package clients

import (
	"context"
	"errors"
	"hash/crc32"
	"slices"
	"strconv"
	"time"

	"github.com/emas/emas/internal/limit"
	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/registry"
	"github.com/emas/emas/internal/store"
	"github.com/emas/emas/internal/uri"
)

// A Request is an unlisted client that someone tried to sign in with. Anyone
// can cause one, so it is a hint for admins and no more.
type Request struct {
	ClientID    string    `json:"client_id"`
	RedirectURI string    `json:"redirect_uri,omitzero"`
	Server      string    `json:"server,omitzero"`
	People      []string  `json:"people,omitempty"` // emails of a few who were signed in
	Count       uint32    `json:"count"`
	Last        time.Time `json:"last"`
}

// Requests live in a fixed number of slots, which caps what strangers can store.
const (
	requests        store.Table[Request] = "client-request"
	requestSlots                         = 1024
	requestLifetime                      = 14 * 24 * time.Hour
	requestPeople                        = 5
)

// NoteRequest counts a request from an address, unless that address has made
// many. It reports whether admins can now see it.
func (s *Service) NoteRequest(ctx context.Context, address string, r Request) bool {
	if policy.CheckClientID(r.ClientID) != nil || !s.requestPace.Allow(limit.Address(address), 1) {
		return false
	}
	if uri.CheckRedirect(r.RedirectURI) != nil {
		r.RedirectURI = ""
	}
	slot := strconv.Itoa(int(crc32.ChecksumIEEE([]byte(r.ClientID)) % requestSlots))
	return nil == s.store.Update(ctx, func(tx *store.Tx) error {
		next := r
		next.Count, next.Last = 1, time.Now()
		old, err := requests.Get(tx, slot)
		switch {
		case errors.Is(err, store.ErrNotFound):
		case err != nil:
			return err
		case old.ClientID == r.ClientID:
			people := slices.Compact(slices.Sorted(slices.Values(slices.Concat(old.People, r.People))))
			next.Count, next.People = old.Count+1, people[:min(len(people), requestPeople)]
		case len(old.People) > len(r.People):
			return errors.New("a stranger's request does not displace an employee's")
		}
		return requests.Put(tx, slot, &next, next.Last.Add(requestLifetime))
	})
}

// Requests returns those for clients that are still unlisted, most wanted first.
func (s *Service) Requests(ctx context.Context, state *registry.State) ([]*Request, error) {
	slots := make([]string, requestSlots)
	for i := range slots {
		slots[i] = strconv.Itoa(i)
	}
	all, err := requests.GetAll(s.store.View(ctx), slots)
	all = slices.DeleteFunc(all, func(r *Request) bool { return state.Policy.Client(r.ClientID) != nil })
	slices.SortFunc(all, func(a, b *Request) int {
		if n := len(b.People) - len(a.People); n != 0 {
			return n
		}
		return b.Last.Compare(a.Last)
	})
	return all, err
}
