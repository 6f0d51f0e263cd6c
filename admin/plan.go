package admin

import (
	"cmp"
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"sync/atomic"

	"connectrpc.com/connect"
	"golang.org/x/sync/errgroup"

	"github.com/emas/emas/internal/directory"
	"github.com/emas/emas/internal/policy"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

const (
	emailsShown = 20
	// Past this many people who lose something, their grants are counted in a sample.
	sampleSize = 1000
)

// A loser is a person whose grants a new policy may end.
type loser struct {
	id string
	policy.Principal
}

// A tally gathers all to whom each effect happens.
type tally map[*policy.Effect]*adminv1.AccessChange

func (t tally) of(e *policy.Effect) *adminv1.AccessChange {
	change := t[e]
	if change == nil {
		change = &adminv1.AccessChange{Server: e.Server, Clients: e.Clients, Gains: e.Gains, Loses: e.Loses, Reconnect: e.Reconnect}
		t[e] = change
	}
	return change
}

func (t tally) sorted() []*adminv1.AccessChange {
	return slices.SortedFunc(maps.Values(t), func(a, b *adminv1.AccessChange) int {
		return cmp.Or(cmp.Compare(a.Server, b.Server), slices.Compare(b.Loses, a.Loses), slices.Compare(a.Gains, b.Gains), slices.Compare(a.Clients, b.Clients))
	})
}

// PlanPolicy implements the RPC.
func (a *API) PlanPolicy(ctx context.Context, r *adminv1.PlanPolicyRequest) (*adminv1.PlanPolicyResponse, error) {
	if r.Policy == nil {
		return nil, connect.NewError(connect.CodeInvalidArgument, errNoPolicy)
	}
	next, err := a.Registry.Vet(r.Policy)
	if err != nil {
		return nil, err
	}
	state := callFrom(ctx).state
	// A pull request's check must fail on what nobody at all could apply.
	if err := state.Policy.MayReplace(policy.Admin{BreakGlass: true}, next); err != nil {
		return nil, connect.NewError(connect.CodeFailedPrecondition, err)
	}
	plan := &adminv1.PlanPolicyResponse{
		BaseVersion: state.PolicyVersion, Edits: policy.Edits(state.Policy.Doc, next.Doc),
		ChangesAdmins: state.Policy.ChangesAdmins(next), Warnings: problemProtos(next.Warnings()),
	}
	diff, changes := state.Policy.Diff(next), tally{}
	if len(diff.Members) == 0 {
		return plan, nil
	}
	for _, m := range diff.Members {
		for _, e := range diff.Of(m.Principal()) {
			changes.of(e).Members = append(changes.of(e).Members, m.String())
		}
	}
	var losers []loser
	random := rand.New(rand.NewPCG(0, 0)) // seeded, so that the same plan reads the same twice
	err = a.Directory.Everyone(ctx, func(p *directory.Person, who policy.Principal) {
		var gains, loses bool
		for _, e := range diff.Of(who) {
			gains, loses = gains || len(e.Gains) > 0, loses || len(e.Loses) > 0 || e.Reconnect
			change := changes.of(e)
			if change.People++; change.People <= emailsShown {
				change.Emails = append(change.Emails, cmp.Or(p.Email, p.ID))
			}
		}
		if gains {
			plan.PeopleGaining++
		}
		if !loses {
			return
		}
		if plan.PeopleLosing++; r.Exact || len(losers) < sampleSize {
			losers = append(losers, loser{p.ID, who})
		} else if i := random.Uint32N(plan.PeopleLosing); i < sampleSize {
			losers[i] = loser{p.ID, who} // which gives everyone so far the same chance
		}
	})
	if err != nil {
		return nil, err
	}
	plan.Changes, plan.GrantsEstimated = changes.sorted(), len(losers) < int(plan.PeopleLosing)
	ending, err := a.grantsEnding(ctx, next, losers)
	plan.GrantsEnding = uint32(ending * int(plan.PeopleLosing) / max(len(losers), 1))
	return plan, err
}

func (a *API) grantsEnding(ctx context.Context, next *policy.Policy, losers []loser) (int, error) {
	state := callFrom(ctx).state
	var count atomic.Int64
	readers, reading := errgroup.WithContext(ctx)
	readers.SetLimit(8)
	for some := range slices.Chunk(losers, 50) {
		readers.Go(func() error {
			for _, l := range some {
				live, err := a.Grants.Live(reading, state, l.id)
				if err := cmp.Or(err, reading.Err()); err != nil {
					return err
				}
				for _, g := range live {
					if !next.Honours(l.Principal, g.Client, g.Resource, g.Scopes) && state.Policy.Honours(l.Principal, g.Client, g.Resource, g.Scopes) {
						count.Add(1)
					}
				}
			}
			return nil
		})
	}
	err := readers.Wait()
	return int(count.Load()), err
}
