package scim

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/emas/emas/internal/store"
)

// A collection is one provider's users or groups. It starts each of their keys.
type collection string

const (
	// Members are a collection and an id.
	resourceIDs store.Index = "scim"
	// A tally counts a collection's ids that start with two hex digits. With
	// them, a page is found by its number without reading the pages before it,
	// and two creations seldom touch the same record.
	tallies store.Table[int] = "scim-tally"
	// A holder is the id of the resource that has a unique value.
	holders store.Table[string] = "scim-unique"
)

const buckets = 256

func (c collection) key(id string) string { return string(c) + id }

func (c collection) add(tx *store.Tx, id string) error {
	resourceIDs.Add(tx, c.key(id), time.Time{})
	return c.tally(tx, id, 1)
}

func (c collection) remove(tx *store.Tx, id string) error {
	resourceIDs.Remove(tx, c.key(id))
	return c.tally(tx, id, -1)
}

func (c collection) tally(tx *store.Tx, id string, change int) error {
	count, err := c.count(tx, id[:2])
	return errors.Join(err, tallies.Put(tx, c.key(id[:2]), new(count+change), time.Time{}))
}

func (c collection) count(tx *store.Tx, bucket string) (int, error) {
	count, err := tallies.GetAll(tx, []string{c.key(bucket)})
	if len(count) == 0 {
		return 0, err
	}
	return *count[0], err
}

// page returns the ids in a window, and how many there are in all.
func (c collection) page(tx *store.Tx, w window) (ids []string, total int, err error) {
	names, keys := make([]string, buckets), make([]string, buckets)
	for i := range buckets {
		names[i] = fmt.Sprintf("%02x", i)
		keys[i] = tallies.Key(c.key(names[i]))
	}
	if err := tx.Load(keys...); err != nil {
		return nil, 0, err
	}
	var first string // the bucket that the window starts in
	var skip int
	for _, name := range names {
		count, err := c.count(tx, name)
		if err != nil {
			return nil, 0, err
		}
		if total <= w.skip && w.skip < total+count {
			first, skip = name, w.skip-total
		}
		total += count
	}
	if first == "" || w.count == 0 {
		return nil, total, nil
	}
	members, err := resourceIDs.Page(tx, string(c), c.key(first), skip+w.count)
	return trimPrefixes(members[min(skip, len(members)):], string(c)), total, err
}

func trimPrefixes(members []string, prefix string) []string {
	for i, m := range members {
		members[i] = strings.TrimPrefix(m, prefix)
	}
	return members
}

// uniqueKey folds the case of every attribute but externalId, as RFC 7643 does.
func (c collection) uniqueKey(attribute, value string) string {
	if attribute != "externalId" {
		value = strings.ToLower(value)
	}
	return c.key(attribute + "/" + value)
}

// holder returns the id of the resource with that unique value, if there is one.
func (c collection) holder(tx *store.Tx, attribute, value string) ([]string, error) {
	found, err := holders.GetAll(tx, []string{c.uniqueKey(attribute, value)})
	if len(found) == 0 {
		return nil, err
	}
	return []string{*found[0]}, err
}

const longestValue = 1024

// reserve moves a resource from one unique value to another. Either may be empty.
func (c collection) reserve(tx *store.Tx, id, attribute, old, value string) error {
	switch {
	case c.uniqueKey(attribute, old) == c.uniqueKey(attribute, value):
		return nil
	case len(value) > longestValue:
		return badRequest("invalidValue", fmt.Sprintf("%s is longer than %d bytes", attribute, longestValue))
	case old != "":
		holders.Delete(tx, c.uniqueKey(attribute, old))
	}
	if value == "" {
		return nil
	}
	if taken, err := c.holder(tx, attribute, value); err != nil {
		return err
	} else if len(taken) > 0 {
		return &fault{http.StatusConflict, "uniqueness", fmt.Sprintf("%s already has that %s", taken[0], attribute)}
	}
	return holders.Put(tx, c.uniqueKey(attribute, value), &id, time.Time{})
}

// A window is the part of a list that a request asks for.
type window struct{ skip, count int }

const longestPage = 1000

func (c *call) window() (window, error) {
	start, count := 1, 100
	for name, into := range map[string]*int{"startIndex": &start, "count": &count} {
		if text := c.r.URL.Query().Get(name); text != "" {
			var err error
			if *into, err = strconv.Atoi(text); err != nil {
				return window{}, badRequest("invalidValue", name+" is not a whole number")
			}
		}
	}
	return window{max(start, 1) - 1, min(max(count, 0), longestPage)}, nil
}

// list answers with a window of a collection, or of the ids that search finds for a filter.
func list[Resource any](c *call, all collection, search func(*store.Tx, []comparison) ([]string, error), render func(*store.Tx, []string) ([]Resource, error)) error {
	w, err := c.window()
	if err != nil {
		return err
	}
	filter, err := parseFilter(c.r.URL.Query().Get("filter"))
	if err != nil {
		return err
	}
	tx, ids, total := c.view(), []string(nil), 0
	if filter == nil {
		ids, total, err = all.page(tx, w)
	} else {
		ids, err = search(tx, filter)
		total, ids = len(ids), ids[min(w.skip, len(ids)):]
	}
	if err != nil {
		return err
	}
	resources, err := render(tx, ids[:min(w.count, len(ids))])
	if err != nil {
		return err
	}
	return answerList(c, resources, w.skip+1, total)
}

func answerList[Resource any](c *call, resources []Resource, start, total int) error {
	return answer(c, http.StatusOK, struct {
		Schemas   []string   `json:"schemas"`
		Total     int        `json:"totalResults"`
		Start     int        `json:"startIndex"`
		Count     int        `json:"itemsPerPage"`
		Resources []Resource `json:"Resources"`
	}{[]string{listSchema}, total, start, len(resources), resources})
}

func (c collection) keys(ids []string) []string {
	keys := make([]string, len(ids))
	for i, id := range ids {
		keys[i] = c.key(id)
	}
	return keys
}
