package audit

import (
	"google.golang.org/protobuf/types/known/timestamppb"

	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

// Proto returns the event as the admin API has it.
func (e *Event) Proto() *adminv1.Event {
	return &adminv1.Event{
		Time: timestamppb.New(e.Time), Ref: e.Ref, Type: e.Type, Actor: e.Actor, Address: e.Address,
		Person: e.Person, Email: e.Email, Client: e.Client, Server: e.Server, Grant: e.Grant, GrantType: e.GrantType,
		Asked: e.Asked, Granted: e.Granted, Roles: e.Roles, Error: string(e.Error), Reason: e.Reason,
		Jti: e.Token, RefusalsOmitted: e.Omitted,
	}
}

// FilterOf returns a request's filter, with its person as the request names them.
func FilterOf(r *adminv1.ListEventsRequest) Filter {
	f := Filter{Person: r.User, Server: r.Server}
	if r.Since != nil {
		f.Since = r.Since.AsTime()
	}
	if r.Until != nil {
		f.Until = r.Until.AsTime()
	}
	return f
}
