package yamlfile

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

const (
	maxDepth = 64

	// Aliases may add aliasAllowance bytes and aliasRatio times the file's size,
	// up to aliasCeiling. A node counts as its text and nodeOverhead bytes.
	aliasAllowance = 1 << 20
	aliasRatio     = 20
	aliasCeiling   = 2 * MaxSize
	nodeOverhead   = 8
)

var tooDeep = fmt.Sprintf("nesting is deeper than the limit of %d levels", maxDepth)

// checkTree reports the faults that need no schema to be seen. It returns
// whether the tree is safe to walk with its aliases followed.
func checkTree(root *yaml.Node, fileSize int, faults *report) bool {
	c := checker{
		faults:     faults,
		anchors:    map[*yaml.Node]extent{},
		aliasLimit: min(aliasAllowance+aliasRatio*fileSize, aliasCeiling),
	}
	_, ok := c.node(root)
	return ok
}

// An extent is how large a node is with its aliases expanded.
type extent struct{ size, depth int }

// A checker visits each node once and expands nothing.
type checker struct {
	faults     *report
	anchors    map[*yaml.Node]extent // only those visited to their end
	aliased    int
	aliasLimit int
}

func (c *checker) node(n *yaml.Node) (extent, bool) {
	if n.Kind == yaml.AliasNode {
		return c.alias(n)
	}
	if cure := misreading(n); cure != "" {
		c.faults.add(n, cure)
	}
	if n.Kind == yaml.MappingNode {
		c.keys(n)
	}
	whole := extent{size: nodeOverhead + len(n.Value)}
	for _, child := range n.Content {
		part, ok := c.node(child)
		if !ok {
			return extent{}, false
		}
		whole = extent{whole.size + part.size, max(whole.depth, part.depth+1)}
	}
	if whole.depth > maxDepth {
		c.faults.addAt(positionOf(n), tooDeep)
		return extent{}, false
	}
	if n.Anchor != "" {
		c.anchors[n] = whole
	}
	return whole, true
}

func (c *checker) alias(n *yaml.Node) (extent, bool) {
	target, complete := c.anchors[n.Alias]
	if !complete {
		c.faults.addAt(positionOf(n), "this alias is inside the value that it refers to")
		return extent{}, false
	}
	if c.aliased += target.size; c.aliased > c.aliasLimit {
		c.faults.addAt(positionOf(n), fmt.Sprintf(
			"aliases expand to more than the limit of %d MiB for a file of this size; use fewer or smaller ones", c.aliasLimit>>20))
		return extent{}, false
	}
	return target, true
}

func (c *checker) keys(mapping *yaml.Node) {
	firstLine := map[string]int{}
	for written, value := range ownPairs(mapping) {
		key := resolve(written)
		if key.Kind != yaml.ScalarNode {
			c.faults.add(written, "a key must be a single word; if this is a value, put quotes around it")
			continue
		}
		if line, seen := firstLine[key.Value]; seen {
			c.faults.add(written, fmt.Sprintf("duplicate %s, first set on line %d; keep one", describeKey(key.Value), line))
			continue
		}
		firstLine[key.Value] = written.Line
		if isMergeKey(key) {
			c.merge(value)
		}
	}
}

func (c *checker) merge(value *yaml.Node) {
	for _, source := range items(value) {
		if resolve(source).Kind != yaml.MappingNode {
			c.faults.add(value, `"<<" merges keys and values; write <<: *anchor or <<: [*first, *second]`)
			return
		}
	}
}

// misreading returns the cure for valid YAML that cannot mean what its author
// intended, and otherwise "".
func misreading(n *yaml.Node) string {
	switch {
	case n.Tag == "!", n.Style&yaml.TaggedStyle != 0 && n.Tag != "!!str":
		return "YAML tags are not supported; " + cureQuote("!")
	case isBlank(n) && n.Anchor != "":
		return cureQuote("&")
	case !isPlain(n):
		return ""
	}
	first, _ := utf8.DecodeRuneInString(n.Value)
	last, _ := utf8.DecodeLastRuneInString(n.Value)
	switch {
	case strings.ContainsRune(oddSpaces, first), strings.ContainsRune(oddSpaces, last):
		return cureOddSpace
	case strings.ContainsRune(curlyQuotes, first) && strings.ContainsRune(curlyQuotes, last):
		return cureCurlyQuotes
	}
	return ""
}
