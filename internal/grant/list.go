package grant

import (
	"context"
	"slices"
	"strings"

	"github.com/emas/emas/internal/registry"
)

// A Filter chooses grants. A field that is empty chooses all.
type Filter struct {
	Person, Resource string
	Clients          []string // ids
}

func (f Filter) excludes(g *Grant) bool {
	return f.Resource != "" && g.Resource != f.Resource || len(f.Clients) > 0 && !slices.Contains(f.Clients, g.Client)
}

// One page reads at most this many grants. Only the person is indexed, since
// each further index would be a further write at every sign-in.
const mostRead = 20_000

// List returns up to size live grants, in order of person, and the cursor of the
// next page. A page may be short or empty before the last, whose cursor is empty.
func (s *Service) List(ctx context.Context, state *registry.State, f Filter, cursor string, size int) (page []*Grant, next string, err error) {
	const batch = 1000
	var prefix string
	if f.Person != "" {
		prefix = f.Person + "/"
	}
	for range mostRead / batch {
		tx := s.Store.View(ctx)
		members, err := byPerson.Page(tx, prefix, cursor, batch)
		if err != nil {
			return nil, "", err
		}
		ids := make([]string, len(members))
		for i, m := range members {
			_, ids[i], _ = strings.Cut(m, "/")
		}
		all, err := grants.GetAll(tx, ids)
		if err != nil {
			return nil, "", err
		}
		for _, g := range slices.DeleteFunc(all, f.excludes) {
			if live, err := s.isLive(tx, state, g); err != nil {
				return nil, "", err
			} else if live {
				if page = append(page, g); len(page) == size {
					return page, g.indexEntry(), nil
				}
			}
		}
		if len(members) < batch {
			return page, "", nil
		}
		cursor = members[batch-1]
	}
	return page, cursor, nil
}
