package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"connectrpc.com/connect"

	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/internal/store"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

// eventProtos adds the emails of the people whom the events know only by id.
func (a *API) eventProtos(ctx context.Context, events ...*audit.Event) (list []*adminv1.Event, err error) {
	var ids []string
	for _, e := range events {
		list, ids = append(list, e.Proto()), append(ids, e.Actor, e.Person)
	}
	slices.Sort(ids)
	emails, err := a.emailsOf(ctx, slices.Compact(ids))
	for _, e := range list {
		e.ActorEmail, e.Email = emails[e.Actor], cmp.Or(e.Email, emails[e.Person])
	}
	return list, err
}

// GetEvent implements the RPC.
func (a *API) GetEvent(ctx context.Context, r *adminv1.GetEventRequest) (*adminv1.GetEventResponse, error) {
	e, err := a.Audit.Get(ctx, strings.TrimSpace(r.Ref))
	if errors.Is(err, store.ErrNotFound) {
		return nil, fail(connect.CodeNotFound, fmt.Sprintf("the store has no event %q; search the audit file for it or, if an MCP server gave the reference, that server's log", r.Ref))
	} else if err != nil {
		return nil, err
	}
	found, err := a.eventProtos(ctx, e)
	return &adminv1.GetEventResponse{Event: found[0]}, err
}

// ListEvents implements the RPC.
func (a *API) ListEvents(ctx context.Context, r *adminv1.ListEventsRequest) (*adminv1.ListEventsResponse, error) {
	filter := audit.FilterOf(r)
	var err error
	if filter.Person, err = a.personFilter(ctx, r.User); err != nil {
		return nil, err
	}
	page, next, err := a.Audit.List(ctx, filter, r.PageToken, pageSize(r.PageSize))
	if err == nil && len(page) == 0 && r.Server != "" && r.PageToken == "" {
		err = a.checkEverServed(ctx, r.Server)
	}
	if err != nil {
		return nil, err
	}
	found, err := a.eventProtos(ctx, page...)
	return &adminv1.ListEventsResponse{Events: found, NextPageToken: next}, err
}

// checkEverServed refuses a misspelt server. One that has left the policy is known by its events.
func (a *API) checkEverServed(ctx context.Context, server string) error {
	_, unknown := callFrom(ctx).serverOrAdmin(server)
	if unknown == nil {
		return nil
	}
	some, _, err := a.Audit.List(ctx, audit.Filter{Server: server}, "", pageSize(0))
	if err != nil || len(some) > 0 {
		return err
	}
	return unknown
}
