package receipt

import (
	"context"
	"slices"
	"time"
)

// Silent returns the resources that have lately had a guard on the feed, and have none at that time.
func (b Book) Silent(ctx context.Context, at time.Time) (map[string]bool, error) {
	byResource, err := b.roster(ctx)()
	silent := map[string]bool{}
	for resource, guards := range byResource {
		silent[resource] = !slices.ContainsFunc(guards, func(g *presence) bool { return g.Until.After(at) })
	}
	return silent, err
}
