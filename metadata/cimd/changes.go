package cimd

import (
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// TrustChanges says in words how newer differs in who can receive the client's
// codes or authenticate as it. Order, names and grant types do not count.
func (d *Document) TrustChanges(newer *Document) []string {
	changes := slices.Concat(
		listChanges("redirect", d.RedirectURIs, newer.RedirectURIs),
		listChanges("authentication method", d.AuthMethods, newer.AuthMethods),
	)
	switch {
	case d.keysLocation() != newer.keysLocation():
		changes = append(changes, fmt.Sprintf("keys moved from %s to %s", d.keysLocation(), newer.keysLocation()))
	case !slices.Equal(canonicalKeys(d.JWKS), canonicalKeys(newer.JWKS)):
		changes = append(changes, "inline keys changed")
	}
	return changes
}

func listChanges(noun string, older, newer []string) []string {
	older, newer = sortedSet(older), sortedSet(newer)
	var changes []string
	for _, item := range newer {
		if _, found := slices.BinarySearch(older, item); !found {
			changes = append(changes, fmt.Sprintf("%s %s was added", noun, item))
		}
	}
	for _, item := range older {
		if _, found := slices.BinarySearch(newer, item); !found {
			changes = append(changes, fmt.Sprintf("%s %s was removed", noun, item))
		}
	}
	return changes
}

func (d *Document) keysLocation() string {
	switch {
	case d.JWKSURI != "":
		return d.JWKSURI
	case len(d.JWKS) > 0:
		return "the document itself"
	}
	return "nowhere"
}

// canonicalKeys returns a form of a key set that layout and order do not affect.
// What cannot be put in that form is compared as it is.
func canonicalKeys(set jsontext.Value) []string {
	var wire struct {
		Keys []jsontext.Value `json:"keys"`
	}
	canonical := set.Clone()
	if canonical.Canonicalize() != nil || json.Unmarshal(canonical, &wire) != nil {
		return []string{string(set)}
	}
	var keys []string
	for _, key := range wire.Keys {
		keys = append(keys, string(key))
	}
	return sortedSet(keys)
}

func sortedSet(items []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(items)))
}
