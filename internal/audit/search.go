package audit

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
)

// Found is the outcome of a search.
type Found struct {
	Events []*Event // newest first
	Next   string   // the cursor of the next page, which is empty after the last
	Unread int      // lines that hold no event
	// NoID is set if no line has the filter's email beside an id, so that events with only the id were missed.
	NoID bool
}

// newestFirst is a total order, so that a page can end between two events of one time.
func newestFirst(a, b *Event) int { return cmp.Or(b.Time.Compare(a.Time), cmp.Compare(a.Ref, b.Ref)) }

func cursorAfter(e *Event) string { return e.Time.Format(time.RFC3339Nano) + "/" + e.Ref }

// parseCursor returns the time and ref of the last event of the page before, or nil for the first page.
func parseCursor(cursor string) (last *Event, err error) {
	if cursor == "" {
		return nil, nil
	}
	when, ref, ok := strings.Cut(cursor, "/")
	last = &Event{Ref: ref}
	if last.Time, err = time.Parse(time.RFC3339Nano, when); err != nil || !ok {
		return nil, errors.New("the page is not one that a search of files gave")
	}
	return last, nil
}

// Search returns a page of the events that match in some audit files, whatever the
// order of the files and their lines. It does not verify them. The filter's person
// may be an id or an email.
func Search(ctx context.Context, names []string, f Filter, cursor string, size int) (found Found, err error) {
	last, err := parseCursor(cursor)
	if err != nil {
		return found, err
	}
	files := make([]*os.File, len(names))
	for i, name := range names {
		if files[i], err = os.Open(name); err != nil {
			return found, err
		}
		defer files[i].Close() // held, since one may be rotated before it is read
	}
	ids := map[string]bool{f.Person: true}
	if strings.Contains(f.Person, "@") {
		if ids, err = idsOf(ctx, files, f.Person); err != nil {
			return found, err
		}
		found.NoID = len(ids) == 0
	}
	found.Unread, err = readEvents(ctx, files, func(e *Event) {
		if !f.matches(e, ids) || last != nil && newestFirst(last, e) >= 0 {
			return
		}
		// One more than the page is kept, to tell whether there is a next.
		if i, repeated := slices.BinarySearchFunc(found.Events, e, newestFirst); i <= size && !repeated {
			found.Events = slices.Insert(found.Events[:min(len(found.Events), size)], i, e)
		}
	})
	if len(found.Events) > size {
		found.Events, found.Next = found.Events[:size], cursorAfter(found.Events[size-1])
	}
	return found, err
}

// idsOf returns the ids that any line has beside an email, and rewinds the files.
func idsOf(ctx context.Context, files []*os.File, email string) (map[string]bool, error) {
	ids := map[string]bool{}
	_, err := readEvents(ctx, files, func(e *Event) {
		if e.Person != "" && strings.EqualFold(e.Email, email) {
			ids[e.Person] = true
		}
	})
	for _, file := range files {
		if _, err := file.Seek(0, io.SeekStart); err != nil {
			return nil, fmt.Errorf("%w; a search by email reads twice, so give a file or the person's id", err)
		}
	}
	return ids, err
}

// readEvents calls each with every event, and counts the lines that hold none.
func readEvents(ctx context.Context, files []*os.File, each func(*Event)) (unread int, err error) {
	for _, file := range files {
		lines := bufio.NewScanner(file)
		for lines.Buffer(nil, maxLine); lines.Scan() && ctx.Err() == nil; {
			switch e := new(Event); {
			case isCheckpoint(lines.Bytes()):
			case json.Unmarshal(lines.Bytes(), e) != nil || e.Type == "":
				unread++
			default:
				each(e)
			}
		}
		if err := cmp.Or(lines.Err(), ctx.Err()); err != nil {
			return unread, fmt.Errorf("read %s: %w", file.Name(), err)
		}
	}
	return unread, nil
}

// matches takes the ids of the filter's person.
func (f Filter) matches(e *Event, ids map[string]bool) bool {
	return (f.Person == "" || ids[e.Person] || strings.EqualFold(f.Person, e.Email)) &&
		(f.Server == "" || f.Server == e.Server) &&
		!e.Time.Before(f.Since) && (f.Until.IsZero() || e.Time.Before(f.Until))
}
