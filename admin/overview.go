package admin

import (
	"context"
	"slices"
	"time"

	"connectrpc.com/connect"

	"github.com/emas/emas/internal/activity"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

// GetActivity implements the RPC.
func (a *API) GetActivity(ctx context.Context, r *adminv1.GetActivityRequest) (*adminv1.GetActivityResponse, error) {
	period, n := r.Period.AsDuration(), time.Duration(r.Periods)
	if period <= 0 || period%time.Minute != 0 || n == 0 || n > activity.Retention/period {
		return nil, fail(connect.CodeInvalidArgument, "ask for periods of whole minutes that together are at most 7 days")
	}
	from := time.Now().Truncate(period).Add(-period * (n - 1))
	counts, err := a.Activity.Read(ctx, from, period, int(n))
	response := &adminv1.GetActivityResponse{}
	for i, c := range counts {
		response.Periods = append(response.Periods, &adminv1.Activity{Start: timestamp(from.Add(period * time.Duration(i))), Issued: c.Issued, Refused: c.Refused})
	}
	return response, err
}

// GetServerAlerts implements the RPC.
func (a *API) GetServerAlerts(ctx context.Context, _ *adminv1.GetServerAlertsRequest) (*adminv1.GetServerAlertsResponse, error) {
	silent, err := a.Directory.Receipts().Silent(ctx, time.Now())
	if err != nil {
		return nil, err
	}
	changed, err := a.Registry.ChangedContracts(ctx)
	if err != nil {
		return nil, err
	}
	state, response := callFrom(ctx).state, &adminv1.GetServerAlertsResponse{}
	for _, listed := range state.Policy.Doc.GetServers() {
		server := state.Policy.Server(listed.Name)
		if silent[server.Resource] {
			response.SilentGuards = append(response.SilentGuards, server.Name)
		}
		if _, found := slices.BinarySearch(changed, server.Resource); found {
			response.ChangedContracts = append(response.ChangedContracts, server.Name)
		}
	}
	return response, nil
}
