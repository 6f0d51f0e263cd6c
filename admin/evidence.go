package admin

import (
	"cmp"
	"context"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/emas/emas/internal/check"
	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/report"
	"github.com/emas/emas/internal/usage"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

const (
	usualPatience = 5 * time.Second
	mostPatience  = 45 * time.Second
	// A check ends before its token does, or expiry would pass for revocation.
	checkTimeout = 100 * time.Second
)

// CheckServer implements the RPC.
func (a *API) CheckServer(ctx context.Context, r *adminv1.CheckServerRequest) (*adminv1.CheckServerResponse, error) {
	patience := cmp.Or(r.Patience.AsDuration(), usualPatience)
	if patience < 0 || patience > mostPatience {
		return nil, fail(connect.CodeInvalidArgument, "the patience must be between 0s and 45s")
	}
	prober, key, err := a.prober(ctx, r.Server)
	if err != nil {
		return nil, err
	}
	known, err := a.factsOf(ctx, prober.Server)
	if err != nil {
		return nil, err
	}
	run := &check.Check{
		HTTP: a.Probes, Issuer: a.Config.Issuer, Server: prober.Server, Tokens: prober, Key: key,
		Patience: patience, Usage: known.Usage, Approved: known.Approved.IfAny(),
	}
	limited, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	result := &adminv1.CheckServerResponse{Resource: prober.Server.Resource}
	if result.Findings, err = run.Run(limited); err == nil && run.Live != nil {
		err = a.Registry.NoteContract(ctx, prober.By.Actor, run.Live)
	}
	if err != nil {
		return nil, err
	}
	return result, check.Save(ctx, a.Directory.Store, result)
}

// factsOf reads what is stored about a server.
func (a *API) factsOf(ctx context.Context, server *policy.Server) (f report.Facts, err error) {
	tx := a.Directory.Store.View(ctx)
	f.Server, f.Lifetime = server, cmp.Or(server.AccessTokenLifetime, a.Config.Lifetimes.AccessToken).AsDuration()
	if f.Approved, f.Seen, err = a.Registry.Contracts(ctx, server.Resource); err != nil {
		return f, err
	}
	if f.Usage, err = usage.Of(tx, server.Resource); err != nil {
		return f, err
	}
	f.Checked, err = check.Latest(tx, server.Resource)
	return f, err
}

// GetReport implements the RPC.
func (a *API) GetReport(ctx context.Context, r *adminv1.GetReportRequest) (*adminv1.GetReportResponse, error) {
	c, names := callFrom(ctx), r.Servers
	if len(names) == 0 {
		for _, s := range c.state.Policy.Doc.Servers {
			names = append(names, s.Name)
		}
	}
	offboardings, err := a.Directory.Receipts().Offboardings(ctx, report.Receipts)
	if err != nil {
		return nil, err
	}
	response := &adminv1.GetReportResponse{Issuer: a.Config.Issuer, Time: timestamppb.Now(), PolicyVersion: c.state.PolicyVersion}
	for _, name := range names {
		server, err := c.server(name)
		if err != nil {
			return nil, err
		}
		known, err := a.factsOf(ctx, server)
		if err != nil {
			return nil, err
		}
		known.Offboardings, known.Now = offboardings[server.Resource], response.Time.AsTime()
		response.Servers = append(response.Servers, known.Review())
	}
	return response, nil
}
