package idp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// AccountChanges is one page of what has happened to a directory's accounts.
type AccountChanges struct {
	// Enabled has the accounts whose state is given, by subject. A deleted one is not enabled.
	Enabled map[string]bool
	// Cursor is for the next call. More says to make it at once.
	Cursor string
	More   bool
}

// AccountChanges asks Entra which accounts have been disabled, deleted or
// enabled since a cursor. With none, or one that has lapsed, it starts on a list of all.
func (p *Provider) AccountChanges(ctx context.Context, cursor string) (*AccountChanges, error) {
	g := p.graph
	if g == nil {
		return nil, fmt.Errorf("%w: only type entra has a directory that emas can read", ErrUnavailable)
	}
	ctx, cancel := context.WithTimeout(ctx, graphTimeout)
	defer cancel()
	start := g.origin + "/v1.0/users/delta?$select=accountEnabled"
	if !strings.HasPrefix(cursor, g.origin+"/") {
		cursor = start
	}
	type page struct {
		Next  string `json:"@odata.nextLink"`
		Delta string `json:"@odata.deltaLink"`
		Users []struct {
			ID      string         `json:"id"`
			Enabled *bool          `json:"accountEnabled"`
			Removed jsontext.Value `json:"@removed"`
		} `json:"value"`
	}
	current, err := graphGet[page](ctx, g, cursor)
	if answer, ok := errors.AsType[*statusError](err); ok && cursor != start && (answer.status == http.StatusGone || answer.status == http.StatusBadRequest) {
		current, err = graphGet[page](ctx, g, start)
	}
	if err != nil {
		return nil, err
	}
	changes := &AccountChanges{Enabled: map[string]bool{}, Cursor: cmp.Or(current.Next, current.Delta), More: current.Next != ""}
	if !strings.HasPrefix(changes.Cursor, g.origin+"/") {
		return nil, fmt.Errorf("%w: Microsoft Graph gave no link to go on from within %s; check graph_url", ErrUnavailable, g.origin)
	}
	for _, u := range current.Users {
		if u.Removed.Kind() == '{' {
			changes.Enabled[u.ID] = false
		} else if u.Enabled != nil {
			changes.Enabled[u.ID] = *u.Enabled
		}
	}
	return changes, nil
}
