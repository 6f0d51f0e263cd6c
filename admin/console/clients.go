package console

import (
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

func showClientRequests(v *visit) error {
	found, err := v.api.ListClientRequests(v.ctx, &adminv1.ListClientRequestsRequest{})
	if err != nil {
		return err
	}
	return show(v, "clients.html", "Client requests", windowOn(v, found.Requests, "from", pageSize))
}
