package feed

import (
	"context"
	"errors"
	"slices"
	"time"

	"connectrpc.com/connect"

	"github.com/emas/emas/internal/receipt"
	feedv1 "github.com/emas/emas/proto/emas/feed/v1"
)

const (
	longestName  = 255
	mostReceipts = 2000
)

var (
	errGuard    = errors.New("a guard's id, name and mode may each have at most 255 bytes")
	errReceipts = errors.New("a call may confirm at most 2000 receipts, as the feed named them")
)

// guard authenticates the call, and returns the guard that it speaks for.
func (s *Service) guard(ctx context.Context, g *feedv1.Guard) (receipt.Guard, error) {
	state, err := s.Registry.Current(ctx)
	if err != nil {
		return receipt.Guard{}, connect.NewError(connect.CodeUnavailable, errUnavailable)
	}
	server, err := ctx.Value(callKey{}).(*call).server(state)
	if err != nil {
		return receipt.Guard{}, err
	}
	if max(len(g.GetId()), len(g.GetName()), len(g.GetMode())) > longestName {
		return receipt.Guard{}, connect.NewError(connect.CodeInvalidArgument, errGuard)
	}
	return receipt.Guard{Resource: server.Resource, ID: g.GetId(), Name: g.GetName(), Mode: g.GetMode()}, nil
}

// enrol makes receipts wait for a guard until ctx ends. A store that takes no
// writes must not cost the guard its feed, so a failure is only logged.
func (s *Service) enrol(ctx context.Context, described *feedv1.Guard) error {
	g, err := s.guard(ctx, described)
	if err != nil {
		return err
	}
	attend := func() {
		if err := s.Receipts.Attend(ctx, g); err != nil && ctx.Err() == nil {
			s.Logger.Warn("cannot record a guard, so receipts may leave it out", "resource", g.Resource, "error", err)
		}
	}
	attend()
	go func() {
		for ticks := time.Tick(receipt.AttendInterval); ; attend() {
			select {
			case <-ticks:
			case <-ctx.Done():
				return
			}
			// If policy moves the server, this stream follows it.
			if moved, err := s.guard(ctx, described); err == nil {
				g = moved
			}
		}
	}()
	return nil
}

// Confirm implements the RPC.
func (s *Service) Confirm(ctx context.Context, r *feedv1.ConfirmRequest) (*feedv1.ConfirmResponse, error) {
	g, err := s.guard(ctx, r.Guard)
	if err != nil {
		return nil, err
	}
	if len(r.Receipts) > mostReceipts || slices.ContainsFunc(r.Receipts, func(id string) bool { return !receipt.IsID(id) }) {
		return nil, connect.NewError(connect.CodeInvalidArgument, errReceipts)
	}
	if err := s.Receipts.Confirm(ctx, g, r.Receipts); err != nil {
		return nil, connect.NewError(connect.CodeUnavailable, errUnavailable)
	}
	return &feedv1.ConfirmResponse{}, nil
}
