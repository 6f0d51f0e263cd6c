package yamlfile

import (
	"errors"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/emas/emas/internal/problem"
)

// A Source knows where in its file each part of a decoded message came from.
// It holds the whole parsed file, so let it go once the message is validated.
type Source struct {
	name string
	root *yaml.Node
}

// Locate turns a problem.List into an error with one "file:line:column: message"
// line per problem. A problem with something that the file leaves out is shown,
// with its path, at the nearest ancestor. Other errors, and nil, pass through.
func (s *Source) Locate(err error) error {
	problems, ok := errors.AsType[problem.List](err)
	if !ok || len(problems) == 0 {
		return err
	}
	shown := problems[:min(len(problems), problem.Shown)]
	faults := report{file: s.name, more: len(problems) - len(shown)}
	for _, p := range shown {
		at, exact := s.find(p.Path)
		if !exact {
			p.Message = p.Path + ": " + p.Message
		}
		faults.addAt(at, p.Message)
	}
	return faults.err()
}

// find follows path as far as the file goes, and reports whether that was all
// the way.
func (s *Source) find(path string) (position, bool) {
	n, at := s.root, startOfFile
	for path != "" {
		var e entry
		if strings.HasPrefix(path, "[") {
			e, path = stepToItem(n, path)
		} else {
			e, path = stepToKey(n, strings.TrimPrefix(path, "."))
		}
		if e.value == nil {
			return at, false
		}
		n, at = e.value, positionOf(e.value)
		// A block starts on a later line than its key, which is what names it.
		if e.key != nil && (n.Kind != yaml.ScalarNode || isBlank(n)) {
			at = positionOf(e.key)
		}
	}
	return at, true
}

// stepToItem follows the [index] that starts path, and returns the rest of path.
func stepToItem(n *yaml.Node, path string) (entry, string) {
	digits, rest, _ := strings.Cut(path[1:], "]")
	i, err := strconv.Atoi(digits)
	list := items(n)
	if err != nil || i < 0 || i >= len(list) || isBlank(list[i]) {
		return entry{}, rest
	}
	return entry{value: list[i]}, rest
}

// stepToKey follows the key that starts path, and returns the rest of path.
func stepToKey(n *yaml.Node, path string) (entry, string) {
	mapping := resolve(n)
	if mapping.Kind != yaml.MappingNode {
		return entry{}, path
	}
	end := strings.IndexAny(path+".", ".[")
	var found entry
	for _, e := range entries(mapping) {
		switch e.key.Value {
		case path: // the key of a map may itself hold dots
			return e, ""
		case path[:end]:
			found = e
		}
	}
	return found, path[end:]
}
