package receipt

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"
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

const forwardAuth = "forward-auth"

// A status is a receipt with all that is known just now.
type status struct {
	receipt *adminv1.Receipt
	sealed  string    // if it has been
	settles time.Time // when it will be final at the latest, for all that is known
}

func (guards roster) status(tx *store.Tx, id string) (*status, error) {
	rec, err := records.Get(tx, id)
	if err != nil {
		return nil, err
	}
	s := &status{receipt: &adminv1.Receipt{}, sealed: rec.Sealed}
	if s.sealed != "" {
		s.receipt, err = unsealed(s.sealed)
		return s, err
	}
	if err := proto.Unmarshal(rec.Open, s.receipt); err != nil {
		return nil, fmt.Errorf("decode receipt %s: %w", id, err)
	}
	byResource, err := guards()
	if err != nil {
		return nil, err
	}
	confirmed, err := confirmationsOf(tx, id)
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
		switch at, ok := confirmed[g.key()]; {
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
