package yamlfile

import (
	"iter"

	"go.yaml.in/yaml/v4"
)

// resolve returns the node that n stands for.
func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// isPlain reports whether n is a scalar with no quotes or tag.
func isPlain(n *yaml.Node) bool {
	return n.Kind == yaml.ScalarNode && n.Style == 0
}

// isBlank reports whether nothing at all was typed for n.
func isBlank(n *yaml.Node) bool {
	return isPlain(n) && n.Value == ""
}

// isNull reports whether n is blank, null or ~.
func isNull(n *yaml.Node) bool {
	return isPlain(n) && n.Tag == "!!null"
}

func isMergeKey(n *yaml.Node) bool {
	return isPlain(n) && n.Value == "<<"
}

// ownPairs yields the keys and values written in a mapping.
func ownPairs(mapping *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		for i := 0; i+1 < len(mapping.Content); i += 2 {
			if !yield(mapping.Content[i], mapping.Content[i+1]) {
				return
			}
		}
	}
}

// items returns the elements of a list, and anything else as a list of one.
func items(n *yaml.Node) []*yaml.Node {
	if list := resolve(n); list.Kind == yaml.SequenceNode {
		return list.Content
	}
	return []*yaml.Node{n}
}

type entry struct{ key, value *yaml.Node }

// entries returns a mapping's own entries, then those that its merge key adds.
// It passes over the malformed ones, which checkTree reports.
func entries(mapping *yaml.Node) []entry {
	return appendEntries(make([]entry, 0, len(mapping.Content)/2), mapping, map[string]bool{})
}

func appendEntries(list []entry, mapping *yaml.Node, seen map[string]bool) []entry {
	var merged []*yaml.Node
	for key, value := range ownPairs(mapping) {
		switch key = resolve(key); {
		case isMergeKey(key):
			merged = items(value)
		case key.Kind == yaml.ScalarNode && !seen[key.Value]:
			seen[key.Value] = true
			list = append(list, entry{key, value})
		}
	}
	for _, source := range merged {
		if source = resolve(source); source.Kind == yaml.MappingNode {
			list = appendEntries(list, source, seen)
		}
	}
	return list
}
