package yamlfile

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/emas/emas/internal/problem"
)

// A position counts lines and characters from 1.
type position struct{ line, column int }

var startOfFile = position{1, 1}

func positionOf(n *yaml.Node) position {
	return position{n.Line, n.Column}
}

type fault struct {
	position
	message string
}

// A report gathers the faults of one file.
type report struct {
	file    string
	shown   []fault
	more    int
	faulted map[*yaml.Node]bool
}

// add records a fault of n, unless n has one already: a later fault usually
// follows from the first, or is the first again, reached through an alias.
func (r *report) add(n *yaml.Node, message string) {
	if r.faulted[n] {
		return
	}
	if r.faulted == nil {
		r.faulted = map[*yaml.Node]bool{}
	}
	r.faulted[n] = true
	r.addAt(positionOf(n), message)
}

func (r *report) addAt(at position, message string) {
	if r.full() {
		r.more++
		return
	}
	r.shown = append(r.shown, fault{at, message})
}

// full reports whether further faults will only be counted.
func (r *report) full() bool {
	return len(r.shown) == problem.Shown
}

// err returns the faults in the file's order, or nil if there are none.
func (r *report) err() error {
	if len(r.shown) == 0 {
		return nil
	}
	slices.SortStableFunc(r.shown, func(a, b fault) int {
		return cmp.Or(cmp.Compare(a.line, b.line), cmp.Compare(a.column, b.column))
	})
	var lines []string
	for _, f := range r.shown {
		lines = append(lines, fmt.Sprintf("%s:%d:%d: %s", r.file, f.line, f.column, f.message))
	}
	if r.more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", r.more))
	}
	return errors.New(strings.Join(lines, "\n"))
}

var keyLike = regexp.MustCompile(`^[\pL\pN_.<-]+$`)

// describeKey names a key in an error. It quotes only what looks like a key,
// because a slip can make a key of a secret.
func describeKey(key string) string {
	if len(key) > 40 || !keyLike.MatchString(key) {
		return "key"
	}
	return "key " + strconv.Quote(key)
}
