package contract

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const (
	// MaxSize is the most bytes that a contract's file may take.
	MaxSize = 8 << 20
	// These two keep the indented form of a definition near its own size.
	maxToolSize = 1 << 20
	maxDepth    = 64
)

var errTooLarge = errors.New("the contract is larger than the limit of 8 MiB")

// A Contract is the tools of one server.
type Contract struct {
	Resource string
	Tools    []Tool // sorted by name
	// role is set in a view, so that it cannot be mistaken for the whole.
	role string
}

// A Tool is one definition.
type Tool struct {
	Name   string
	Digest string
	// Text is the definition as a reviewer reads it. It is JSON with the same digest.
	Text string
}

// New takes the entries of tools/list as the server sent them.
func New(resource string, entries []jsontext.Value) (*Contract, error) {
	c, size := &Contract{Resource: resource}, 0
	for i, entry := range entries {
		tool, err := newTool(entry)
		if err != nil {
			return nil, fmt.Errorf("tool %d: %w", i+1, err)
		}
		if size += len(tool.Text); size > MaxSize {
			return nil, errTooLarge
		}
		c.Tools = append(c.Tools, tool)
	}
	slices.SortFunc(c.Tools, func(a, b Tool) int { return cmp.Compare(a.Name, b.Name) })
	for i := 1; i < len(c.Tools); i++ {
		if name := c.Tools[i].Name; name == c.Tools[i-1].Name {
			return nil, fmt.Errorf("two tools are named %+.100q", name)
		}
	}
	if len(c.File()) > MaxSize {
		return nil, errTooLarge
	}
	return c, nil
}

func newTool(entry jsontext.Value) (t Tool, err error) {
	if len(entry) > maxToolSize || tooDeep(entry) {
		return t, errors.New("a definition may take at most 1 MiB and 64 levels")
	}
	if t.Digest, err = Digest(entry); err != nil {
		return t, err
	}
	var named struct {
		Name string `json:"name"`
	}
	// As in the guard, "name" beside "Name" is a duplicate.
	if json.Unmarshal(entry, &named, json.MatchCaseInsensitiveNames(true)) != nil || named.Name == "" {
		return t, errors.New("a definition must be an object with one name")
	}
	text := entry.Clone()
	if err := text.Canonicalize(jsontext.WithIndent("  "), jsontext.SpaceAfterColon(true)); err != nil {
		return t, err
	}
	t.Name, t.Text = named.Name, Reveal(string(text))
	return t, nil
}

func tooDeep(value jsontext.Value) bool {
	for d := jsontext.NewDecoder(bytes.NewBuffer(value)); d.StackDepth() <= maxDepth; {
		if _, err := d.ReadToken(); err != nil {
			return false
		}
	}
	return true
}

// Parse reads a file that [Contract.File] wrote, in any layout.
func Parse(file string) (*Contract, error) {
	if len(file) > MaxSize {
		return nil, errTooLarge
	}
	var doc struct {
		Resource string           `json:"resource"`
		Role     string           `json:"role"`
		Tools    []jsontext.Value `json:"tools"`
	}
	switch err := json.Unmarshal([]byte(file), &doc, json.RejectUnknownMembers(true)); {
	case err != nil:
		return nil, fmt.Errorf("this is not a contract as `emas contracts pull` writes it: %w", err)
	case doc.Role != "":
		return nil, errors.New("this is one role's view; `emas contracts pull` writes the whole contract")
	case doc.Resource == "" || doc.Tools == nil:
		return nil, errors.New("a contract needs a resource and tools; `emas contracts pull` writes one")
	}
	return New(doc.Resource, doc.Tools)
}

// File returns the contract as JSON for review.
func (c *Contract) File() string {
	var out strings.Builder
	out.WriteString("{\n  \"resource\": " + quote(c.Resource) + ",\n")
	if c.role != "" {
		out.WriteString(`  "role": ` + quote(c.role) + ",\n")
	}
	out.WriteString(`  "tools": [`)
	for i, t := range c.Tools {
		if i > 0 {
			out.WriteByte(',')
		}
		out.WriteString(strings.ReplaceAll("\n"+t.Text, "\n", "\n    "))
	}
	return out.String() + "\n  ]\n}\n"
}

func quote(text string) string {
	quoted, _ := jsontext.AppendQuote(nil, text) // it mends what is not UTF-8
	return Reveal(string(quoted))
}

// Digests returns each tool's digest, by name.
func (c *Contract) Digests() map[string]string {
	digests := make(map[string]string, len(c.Tools))
	for _, t := range c.Tools {
		digests[t.Name] = t.Digest
	}
	return digests
}

// View returns the part of the contract that a role is allowed.
func (c *Contract) View(role string, allowed func(tool string) bool) *Contract {
	return &Contract{c.Resource, slices.DeleteFunc(slices.Clone(c.Tools), func(t Tool) bool { return !allowed(t.Name) }), role}
}
