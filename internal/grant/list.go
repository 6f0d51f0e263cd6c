package grant

import (
	"context"
	"slices"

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

// candidates returns the ids of the grants that the filter may choose, and each one's member of byPerson.
func (f Filter) candidates(members []string) (ids []string, memberOf map[string]string) {
	wanted, clients, memberOf := tag(f.Resource), make([]string, len(f.Clients)), map[string]string{}
	for i, id := range f.Clients {
		clients[i] = tag(id)
	}
	for _, m := range members {
		id, resource, client := readEntry(m)
		if (f.Resource == "" || resource == wanted) && (len(clients) == 0 || slices.Contains(clients, client)) {
			ids, memberOf[id] = append(ids, id), m
		}
	}
	return ids, memberOf
}

// One page reads at most this many grants, and members of their index. Only the
// person is indexed, since each further index would be a further write at every sign-in.
const (
	mostRead    = 20_000
	mostMembers = 200_000
)

// List returns up to size live grants, in order of person, and the cursor of the
// next page. A page may be short or empty before the last, whose cursor is empty.
func (s *Service) List(ctx context.Context, state *registry.State, f Filter, cursor string, size int) (page []*Grant, next string, err error) {
	const batch = 1000
	var prefix string
	if f.Person != "" {
		prefix = f.Person + "/"
	}
	for read, passed := 0, 0; read < mostRead && passed < mostMembers; passed += batch {
		tx := s.Store.View(ctx)
		members, err := byPerson.Page(tx, prefix, cursor, batch)
		if err != nil {
			return nil, "", err
		}
		ids, memberOf := f.candidates(members)
		read += len(ids)
		all, err := grants.GetAll(tx, ids)
		if err != nil {
			return nil, "", err
		}
		for _, g := range slices.DeleteFunc(all, f.excludes) {
			if live, err := s.isLive(tx, state, g); err != nil {
				return nil, "", err
			} else if live {
				if page = append(page, g); len(page) == size {
					return page, memberOf[g.ID], nil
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
