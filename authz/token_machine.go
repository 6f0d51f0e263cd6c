package authz

import (
	"fmt"

	"github.com/emas/emas/internal/grant"
	"github.com/emas/emas/internal/refusal"
)

func (x *exchange) clientCredentials() (*tokenResponse, error) {
	if !x.client.proven {
		return nil, refusal.InvalidClient.Say("This grant_type needs a client with a secret or keys.").
			Because("make a secret with `emas clients secret " + x.client.client.Name + "`")
	}
	return x.throughFosite(x.oauth.credentials, func(r *grant.Request) (err error) {
		if r.Server, err = x.ownServer(x.form["resource"], r.Client); err != nil {
			return err
		}
		return x.findOwner(r)
	})
}

// findOwner fails closed: an owner whom emas cannot tell could not be seen to leave.
func (x *exchange) findOwner(r *grant.Request) error {
	w := r.Client.Doc.Workload
	if !w.GetStopWithOwner() {
		return nil
	}
	found, err := x.Directory.Find(x.ctx, w.Owner)
	if err != nil {
		return err
	}
	if len(found) != 1 {
		return grant.ErrOwner.Because(fmt.Sprintf("%d people match its owner %q; name one that `emas users show` finds", len(found), w.Owner))
	}
	r.Owner = found[0]
	return nil
}
