package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/emas/emas/internal/directory"
	"github.com/emas/emas/internal/exitdate"
	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/problem"
	"github.com/emas/emas/internal/receipt"
	"github.com/emas/emas/internal/store"
	"github.com/emas/emas/internal/token"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

// cause describes the admin's call, for its receipt.
func cause(ctx context.Context, event, reason string) receipt.Cause {
	by := callFrom(ctx).by
	const longest = 1000
	reason = strings.ToValidUTF8(reason[:min(len(reason), longest)], "")
	return receipt.Cause{Source: "admin", Event: event, Actor: by.Actor, Address: by.Address, Reason: reason, Received: time.Now()}
}

// commit makes a change and returns its receipt. A dry run takes the same steps, and keeps nothing.
func (a *API) commit(ctx context.Context, dryRun bool, change func(*store.Tx) (*adminv1.Receipt, error)) (r *adminv1.Receipt, err error) {
	if !dryRun {
		err = a.Directory.Store.Update(ctx, func(tx *store.Tx) error {
			r, err = change(tx)
			return err
		})
		return r, err
	}
	if r, err = change(a.Directory.Store.View(ctx)); r == nil {
		return nil, err
	}
	for _, e := range r.Effects {
		e.Leaver = ""
	}
	return &adminv1.Receipt{Effects: r.Effects}, err
}

func (a *API) offboard(ctx context.Context, c receipt.Cause, dryRun bool, signals ...directory.Signal) (*adminv1.Receipt, error) {
	isOwner := callFrom(ctx).has(policy.Owner)
	for i := range signals {
		signals[i].OnlySooner = !isOwner
	}
	return a.commit(ctx, dryRun, func(tx *store.Tx) (*adminv1.Receipt, error) {
		out, err := a.Directory.Apply(tx, c, signals...)
		if errors.Is(err, directory.ErrPostponed) {
			return nil, fail(connect.CodePermissionDenied, err.Error()+", and only an owner may put that off")
		}
		return out.Receipt, err
	})
}

func (a *API) calendar(order string) (exitdate.Calendar, error) {
	c := a.Calendar
	if c.Order = strings.ToLower(order); !slices.Contains([]string{"", exitdate.DayFirst, exitdate.MonthFirst}, c.Order) {
		return c, fail(connect.CodeInvalidArgument, "the date order is dmy or mdy")
	}
	return c, nil
}

// who returns the one person whom user names or, if there is none, the email or employee number itself.
func (a *API) who(ctx context.Context, user string) (directory.Who, error) {
	p, err := a.person(ctx, user)
	if err == nil {
		return directory.Who{Person: p.ID, Shown: p.Email}, nil
	}
	if named := directory.Named(user); connect.CodeOf(err) == connect.CodeNotFound && !named.Nobody() && !strings.HasPrefix(user, token.PersonPrefix) {
		return named, nil
	}
	return directory.Who{}, err
}

// OffboardPerson implements the RPC.
func (a *API) OffboardPerson(ctx context.Context, r *adminv1.OffboardPersonRequest) (*adminv1.OffboardPersonResponse, error) {
	calendar, err := a.calendar(r.DateOrder)
	if err != nil {
		return nil, err
	}
	s := directory.Signal{Action: directory.Leave}
	if s.Effective, err = calendar.Parse(r.EffectiveAt); err != nil {
		return nil, connect.NewError(connect.CodeInvalidArgument, err)
	}
	if s.Who, err = a.who(ctx, r.User); err != nil {
		return nil, err
	}
	if s.Who.Person == "" && !r.Remember {
		return nil, fail(connect.CodeNotFound, fmt.Sprintf("nobody has the email or employee number %q", r.User))
	}
	issued, err := a.offboard(ctx, cause(ctx, "offboard", r.Reason), r.DryRun, s)
	return &adminv1.OffboardPersonResponse{Receipt: issued}, err
}

// OffboardRows implements the RPC.
func (a *API) OffboardRows(ctx context.Context, r *adminv1.OffboardRowsRequest) (*adminv1.OffboardRowsResponse, error) {
	calendar, err := a.calendar(r.DateOrder)
	if err != nil {
		return nil, err
	}
	if len(r.Rows) == 0 || len(r.Rows) > directory.MaxSignals {
		return nil, fail(connect.CodeInvalidArgument, fmt.Sprintf("there are %d rows; give between 1 and %d", len(r.Rows), directory.MaxSignals))
	}
	signals, err := rowSignals(calendar, r.Rows)
	if err != nil {
		return nil, err
	}
	c := cause(ctx, "offboard from a file", r.Reason)
	c.EventID = r.File
	issued, err := a.offboard(ctx, c, r.DryRun, signals...)
	return &adminv1.OffboardRowsResponse{Receipt: issued}, err
}

func rowSignals(calendar exitdate.Calendar, rows []*adminv1.LeaverRow) (signals []directory.Signal, err error) {
	var problems problem.List
	dates := map[string]time.Time{}
	for _, row := range rows {
		s := directory.Signal{Action: directory.Leave, Who: directory.Who{Emails: []string{row.Email}, EmployeeNumber: row.EmployeeNumber}}
		s.Effective, err = calendar.Parse(row.EffectiveAt)
		at, who := fmt.Sprintf("row %d", row.Row), strings.ToLower(s.Who.String())
		switch earlier, repeated := dates[who]; {
		case err != nil:
			problems.Add(at, err.Error())
		case s.Who.Nobody():
			problems.Add(at, "has neither an email nor an employee number")
		case repeated && !earlier.Equal(s.Effective):
			problems.Add(at, "names the same person as an earlier row, with another date; remove one")
		case !repeated:
			dates[who], signals = s.Effective, append(signals, s)
		}
	}
	return signals, problems.Err()
}

// ReinstatePerson implements the RPC.
func (a *API) ReinstatePerson(ctx context.Context, r *adminv1.ReinstatePersonRequest) (*adminv1.ReinstatePersonResponse, error) {
	p, err := a.person(ctx, r.User)
	if connect.CodeOf(err) == connect.CodeNotFound {
		return nil, fail(connect.CodeNotFound, fmt.Sprintf("nobody has the email, employee number or id %q; if they are a leaver who never signed in, see `emas leavers list` and `emas leavers cancel`", r.User))
	} else if err != nil {
		return nil, err
	}
	c := cause(ctx, "reinstate", r.Reason)
	issued, err := a.commit(ctx, false, func(tx *store.Tx) (*adminv1.Receipt, error) { return a.Directory.Reinstate(tx, c, p.ID) })
	return &adminv1.ReinstatePersonResponse{Receipt: issued}, err
}

// ListLeavers implements the RPC.
func (a *API) ListLeavers(ctx context.Context, r *adminv1.ListLeaversRequest) (*adminv1.ListLeaversResponse, error) {
	if !slices.Contains([]string{receipt.Scheduled, receipt.Unmatched, receipt.Blocked}, r.State) {
		return nil, fail(connect.CodeInvalidArgument, "the state is scheduled, unmatched or blocked")
	}
	page, next, err := a.Directory.Leavers(ctx, r.State, r.PageToken, pageSize(r.PageSize))
	response := &adminv1.ListLeaversResponse{NextPageToken: next}
	for _, l := range page {
		response.Leavers = append(response.Leavers, &adminv1.Leaver{
			Id: l.ID, State: l.State, Who: l.Who.String(), Source: l.Cause.Source, Receipt: l.Receipt,
			Received: timestamp(l.Cause.Received), Effective: timestamp(l.Effective), People: l.People,
		})
	}
	return response, err
}

// WithdrawLeavers implements the RPC.
func (a *API) WithdrawLeavers(ctx context.Context, r *adminv1.WithdrawLeaversRequest) (*adminv1.WithdrawLeaversResponse, error) {
	chosen := cmp.Or(r.Leaver, r.Receipt, r.Source)
	if chosen == "" || chosen != r.Leaver+r.Receipt+r.Source || (r.Source != "") != (r.Since != nil) {
		return nil, fail(connect.CodeInvalidArgument, "name one of a leaver, a receipt, and a source with the time since when")
	}
	c := cause(ctx, "withdraw "+chosen, r.Reason)
	issued, err := a.commit(ctx, r.DryRun, func(tx *store.Tx) (*adminv1.Receipt, error) {
		switch {
		case r.Leaver != "":
			return a.Directory.Cancel(tx, c, strings.ToUpper(r.Leaver))
		case r.Source != "":
			return a.Directory.UndoSince(tx, c, r.Source, r.Since.AsTime())
		}
		batch, err := a.GetReceipt(ctx, &adminv1.GetReceiptRequest{Id: r.Receipt})
		if err != nil {
			return nil, err
		}
		return a.Directory.UndoReceipt(tx, c, batch.Receipt)
	})
	switch {
	case errors.Is(err, directory.ErrTooMany):
		err = connect.NewError(connect.CodeInvalidArgument, err)
	case err == nil && issued == nil:
		err = fail(connect.CodeNotFound, fmt.Sprintf("no report of a leaver stands for %q; `emas leavers list` shows those that do", chosen))
	}
	return &adminv1.WithdrawLeaversResponse{Receipt: issued}, err
}

// SetAliases implements the RPC.
func (a *API) SetAliases(ctx context.Context, r *adminv1.SetAliasesRequest) (*adminv1.SetAliasesResponse, error) {
	var webhooks []string
	for _, w := range a.Config.Webhooks {
		webhooks = append(webhooks, w.Name)
	}
	switch {
	case !slices.Contains(webhooks, r.Webhook):
		return nil, fail(connect.CodeNotFound, fmt.Sprintf("there is no webhook %q; %s", r.Webhook, problem.Hint(r.Webhook, slices.Values(webhooks), "give a name from webhooks in emas.yaml")))
	case len(r.Aliases) > directory.MaxSignals:
		return nil, fail(connect.CodeInvalidArgument, fmt.Sprintf("give at most %d aliases at a time", directory.MaxSignals))
	}
	aliases := map[string]directory.Who{}
	for _, alias := range r.Aliases {
		id := directory.HRID(r.Webhook, alias.HrId)
		if _, repeated := aliases[id]; id == "" || repeated {
			return nil, fail(connect.CodeInvalidArgument, fmt.Sprintf("the HR id %q of %q is empty or is given twice", alias.HrId, alias.User))
		}
		var err error
		if aliases[id], err = a.who(ctx, alias.User); err != nil {
			return nil, err
		}
	}
	c := cause(ctx, "alias", "")
	issued, err := a.commit(ctx, false, func(tx *store.Tx) (*adminv1.Receipt, error) { return a.Directory.SetAliases(tx, c, aliases) })
	return &adminv1.SetAliasesResponse{Receipt: issued}, err
}
