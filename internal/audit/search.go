package audit

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
)

// Found is the outcome of a search.
type Found struct {
	Events []*Event // last line first
	Unread int      // lines that hold no event
}

// Search returns the last events that match in some audit files, given oldest
// first. It does not verify them. The filter's person may be an id or an email.
func Search(ctx context.Context, files []string, f Filter, limit int) (found Found, err error) {
	for _, name := range slices.Backward(files) {
		if err = found.add(ctx, name, f, limit-len(found.Events)); err != nil || len(found.Events) == limit {
			break
		}
	}
	return found, err
}

// add appends the last matches in one file.
func (found *Found) add(ctx context.Context, name string, f Filter, most int) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	var last []*Event
	lines := bufio.NewScanner(file)
	for lines.Buffer(nil, maxLine); lines.Scan() && ctx.Err() == nil; {
		switch e := new(Event); {
		case isCheckpoint(lines.Bytes()):
		case json.Unmarshal(lines.Bytes(), e) != nil || e.Type == "":
			found.Unread++
		case f.matches(e):
			last = append(last[max(len(last)+1-most, 0):], e)
		}
	}
	if err := cmp.Or(lines.Err(), ctx.Err()); err != nil {
		return fmt.Errorf("read %s: %w", name, err)
	}
	slices.Reverse(last)
	found.Events = append(found.Events, last...)
	return nil
}

func (f Filter) matches(e *Event) bool {
	return (f.Person == "" || f.Person == e.Person || strings.EqualFold(f.Person, e.Email)) &&
		(f.Server == "" || f.Server == e.Server) &&
		!e.Time.Before(f.Since) && (f.Until.IsZero() || e.Time.Before(f.Until))
}
