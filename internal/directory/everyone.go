package directory

import (
	"context"
	"runtime"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/emas/emas/internal/policy"
)

// LastKnown is the person's standing if the provider were to confirm what it
// last said, which is what a question about their next sign-in needs.
func (d *Directory) LastKnown(p *Person) (policy.Principal, error) {
	confirmed := *p
	confirmed.GroupsConfirmed = time.Now()
	confirmed.Listing.Read = confirmed.GroupsConfirmed
	standing, err := d.Standing(&confirmed)
	return standing.Principal, err
}

// Everyone calls visit for each person who is not blocked, one at a time and in
// order of email. Decoding is most of the work, so pages are read side by side.
func (d *Directory) Everyone(ctx context.Context, visit func(*Person, policy.Principal)) error {
	const size = 1000
	readers, ctx := errgroup.WithContext(ctx)
	readers.SetLimit(min(runtime.GOMAXPROCS(0), 8) + 1)
	turn := make(chan struct{})
	close(turn)
	for cursor, more := "", true; more && ctx.Err() == nil; more = cursor != "" {
		ids, next, err := idsByEmail(d.Store.View(ctx), "", cursor, size)
		mine, theirs := turn, make(chan struct{})
		cursor, turn = next, theirs
		readers.Go(func() error {
			defer close(theirs)
			var page []*Person
			if err == nil {
				page, err = people.GetAll(d.Store.View(ctx), ids)
			}
			if <-mine; err != nil {
				return err
			}
			return d.visitAll(page, visit)
		})
	}
	cut := context.Cause(ctx) // before Wait, which cancels it
	if err := readers.Wait(); err != nil {
		return err
	}
	return cut
}

func (d *Directory) visitAll(page []*Person, visit func(*Person, policy.Principal)) error {
	for _, p := range page {
		if len(p.Blocks) > 0 {
			continue
		}
		who, err := d.LastKnown(p)
		if err != nil {
			return err
		}
		visit(p, who)
	}
	return nil
}
