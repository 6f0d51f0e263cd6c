package feed

import (
	"context"
	"errors"

	"connectrpc.com/connect"

	"github.com/emas/emas/internal/usage"
	feedv1 "github.com/emas/emas/proto/emas/feed/v1"
)

// ReportUsage implements the RPC.
func (s *Service) ReportUsage(ctx context.Context, r *feedv1.ReportUsageRequest) (*feedv1.ReportUsageResponse, error) {
	g, err := s.guard(ctx, nil)
	if err != nil {
		return nil, err
	}
	switch err := usage.Add(ctx, s.Receipts.Store, g.Resource, r); {
	case errors.Is(err, usage.ErrTooMany):
		return nil, connect.NewError(connect.CodeInvalidArgument, err)
	case err != nil:
		return nil, connect.NewError(connect.CodeUnavailable, errUnavailable)
	}
	return &feedv1.ReportUsageResponse{}, nil
}
