package receipt

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/emas/emas/internal/store"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

// The states of a server on a receipt.
const (
	Confirmed   = "confirmed"
	Unconfirmed = "unconfirmed"
	NoFeed      = "no_feed"
	// External is a third party's server, whose own tokens emas can neither end nor date.
	External = "external"
)

// Stored receipts go by the places in this list.
var serverStates = []string{Confirmed, Unconfirmed, NoFeed, External}

const forwardAuth = "forward-auth"

// A status is a receipt with all that is known just now.
type status struct {
	receipt *adminv1.Receipt
	edition string
	sealed  string    // if it has been
	settles time.Time // when it will be final at the latest, for all that is known
}

// A reader reads several receipts, and what they share only once.
type reader struct {
	Book
	guards   roster
	editions map[string]*edition
}

func (b Book) reader(ctx context.Context) reader {
	return reader{b, b.roster(ctx), map[string]*edition{}}
}

// exposed returns the servers of a receipt that names an edition, as they stood when it was issued.
func (read reader) exposed(tx *store.Tx, rec *record, r *adminv1.Receipt) (_ []*adminv1.ServerReceipt, err error) {
	e := read.editions[rec.Edition]
	if e == nil {
		if e, err = read.edition(tx, rec.Edition); err != nil {
			return nil, err
		}
		read.editions[rec.Edition] = e
	}
	return e.exposed(e.resources, r.Committed.AsTime()), nil
}

func (read reader) get(tx *store.Tx, id string) (*status, error) {
	rec, err := records.Get(tx, id)
	if err != nil {
		return nil, err
	}
	r, err := rec.receipt()
	if err != nil {
		return nil, err
	}
	return read.status(tx, rec, r)
}

// status completes the receipt of a record.
func (read reader) status(tx *store.Tx, rec *record, r *adminv1.Receipt) (s *status, err error) {
	if rec.Abridged {
		return unseal(tx, r.Id)
	}
	s = &status{receipt: r, edition: rec.Edition}
	if rec.Edition != "" {
		if r.Servers, err = read.exposed(tx, rec, r); err != nil {
			return nil, err
		}
	}
	byResource, err := read.guards()
	if err != nil {
		return nil, err
	}
	confirmed, err := confirmationsOf(tx, r.Id)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	for _, server := range s.receipt.Servers {
		if server.State != External {
			s.settles = later(s.settles, assess(server, byResource[server.Resource], confirmed, s.receipt.Committed.AsTime(), now))
		}
	}
	s.receipt.Final = !s.settles.After(now)
	return s, nil
}

// assess fills in a server's state and guards, and returns until when it might
// accept an ended token.
func assess(server *adminv1.ServerReceipt, guards []*presence, confirmed map[string]time.Time, committed, now time.Time) time.Time {
	var serves time.Time // until when an unconfirmed guard may
	for _, g := range guards {
		line := &adminv1.GuardReceipt{Name: g.Name, Mode: g.Mode, StreamsLeftOpen: g.Mode == forwardAuth}
		switch at, ok := confirmed[g.filedAs]; {
		case ok:
			line.Confirmed = timestamppb.New(at)
		case g.Since.After(committed) || g.Until.Before(committed):
			continue
		default:
			if serves = later(serves, g.Until); g.Until.Before(now) {
				line.Stopped = timestamppb.New(g.Until)
			}
		}
		server.Guards = append(server.Guards, line)
	}
	expires := server.LastTokenExpires.AsTime()
	switch {
	case len(server.Guards) == 0:
		server.State = NoFeed
		return expires
	case serves.IsZero():
		server.State, server.LastTokenExpires = Confirmed, nil
		return serves
	}
	if server.State = Unconfirmed; serves.Before(expires) {
		return serves
	}
	return expires
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
