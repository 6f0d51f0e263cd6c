package admin

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"connectrpc.com/connect"

	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/internal/store"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

func eventProto(e *audit.Event) *adminv1.Event {
	return &adminv1.Event{
		Time: timestamp(e.Time), Ref: e.Ref, Type: e.Type, Actor: e.Actor, Address: e.Address,
		Person: e.Person, Email: e.Email, Client: e.Client, Server: e.Server, Grant: e.Grant, GrantType: e.GrantType,
		Asked: e.Asked, Granted: e.Granted, Roles: e.Roles, Error: string(e.Error), Reason: e.Reason,
		Jti: e.Token, RefusalsOmitted: e.Omitted,
	}
}

// GetEvent implements the RPC.
func (a *API) GetEvent(ctx context.Context, r *adminv1.GetEventRequest) (*adminv1.GetEventResponse, error) {
	e, err := a.Audit.Get(ctx, strings.TrimSpace(r.Ref))
	if errors.Is(err, store.ErrNotFound) {
		return nil, fail(connect.CodeNotFound, fmt.Sprintf("the store has no event %q; search the audit file for it or, if an MCP server gave the reference, that server's log", r.Ref))
	} else if err != nil {
		return nil, err
	}
	return &adminv1.GetEventResponse{Event: eventProto(e)}, nil
}

// ListEvents implements the RPC.
func (a *API) ListEvents(ctx context.Context, r *adminv1.ListEventsRequest) (*adminv1.ListEventsResponse, error) {
	filter := audit.Filter{Server: r.Server}
	if r.Since != nil {
		filter.Since = r.Since.AsTime()
	}
	if r.Until != nil {
		filter.Until = r.Until.AsTime()
	}
	var err error
	if filter.Person, err = a.personFilter(ctx, r.User); err != nil {
		return nil, err
	}
	page, next, err := a.Audit.List(ctx, filter, r.PageToken, pageSize(r.PageSize))
	response := &adminv1.ListEventsResponse{NextPageToken: next}
	for _, e := range page {
		response.Events = append(response.Events, eventProto(e))
	}
	return response, err
}
