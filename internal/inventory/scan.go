// Package inventory reads the files in which MCP clients list their servers.
// It runs nothing, and neither its results nor its errors hold a key.
package inventory

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/pelletier/go-toml/v2"
	"github.com/tailscale/hujson"

	"github.com/emas/emas/internal/policy"
)

const (
	// MaxSize is the most bytes that a file may take.
	MaxSize = 16 << 20
	// The parsers recurse, so this bounds their stacks.
	maxBrackets = 100_000
)

// The kinds of server.
const (
	Local        = "local"
	Unregistered = "unregistered"
	Registered   = "registered"
)

// A Server is one entry in a client's configuration.
type Server struct {
	File    string `json:"file"`
	Project string `json:"project,omitzero"`
	Name    string `json:"name"`
	Kind    string `json:"kind"`
	// Target is the program's name, the URL's origin, or the server's name in
	// policy. Arguments and paths are left out, since they may be keys.
	Target string `json:"target"`
	// Keys says where keys are pasted in, such as env.API_KEY.
	Keys []string `json:"pasted_keys"`
}

// A config has the places where each client keeps its servers.
type config struct {
	Common   map[string]entry  `json:"mcpServers"` // Claude, Cursor and Gemini
	VSCode   map[string]entry  `json:"servers"`
	Dotted   map[string]entry  `json:"mcp.servers"`
	Codex    map[string]entry  `json:"-" toml:"mcp_servers"`
	Projects map[string]config `json:"projects"` // Claude Code

	// VS Code's settings, workspace and dev container files nest them.
	MCP            *config `json:"mcp"`
	Settings       *config `json:"settings"`
	Customizations *config `json:"customizations"`
	Editor         *config `json:"vscode"`
}

type entry struct {
	Command     string            `json:"command"`
	Args        []scalar          `json:"args"`
	URL         string            `json:"url"`
	HTTPURL     string            `json:"httpUrl"`
	Env         map[string]scalar `json:"env"`
	Headers     map[string]scalar `json:"headers"`
	OAuth       map[string]scalar `json:"oauth"`
	Auth        map[string]scalar `json:"auth" toml:"-"`
	HTTPHeaders map[string]scalar `json:"-" toml:"http_headers"`
	BearerToken string            `json:"-" toml:"bearer_token"`
}

// A scalar is a value as it was typed, since people also write numbers and booleans.
type scalar struct{ text string }

func (s *scalar) UnmarshalText(text []byte) error {
	s.text = string(text)
	return nil
}

func (s *scalar) UnmarshalJSON(value []byte) error {
	if jsontext.Value(value).Kind() == '"' {
		return json.Unmarshal(value, &s.text, jsontext.AllowInvalidUTF8(true))
	}
	return s.UnmarshalText(value)
}

// Scan lists the servers in a file, which is TOML if its name says so, and otherwise JSON.
func Scan(file string, text []byte, p *policy.Policy) ([]Server, error) {
	if bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{")) > maxBrackets {
		return nil, fmt.Errorf("%s has more than the limit of %d lists and objects", file, maxBrackets)
	}
	parse := parseJSON
	if strings.EqualFold(path.Ext(file), ".toml") {
		parse = parseTOML
	}
	var c config
	if err := parse(text, &c); err != nil {
		return nil, fmt.Errorf("%s:%w", file, err)
	}
	var found []Server
	c.walk("", func(project, name string, e entry) {
		s := Server{File: file, Project: project, Name: name, Keys: e.pastedKeys()}
		s.Kind, s.Target = e.classify(p)
		found = append(found, s)
	})
	return found, nil
}

// The parsers' own messages quote the file, so only their positions are passed on.
func parseJSON(text []byte, into *config) error {
	standard, err := hujson.Standardize(append(slices.Clone(text), '\n')) // a last comment needs its line's end
	if err != nil {
		var line, column int
		_, _ = fmt.Sscanf(err.Error(), "hujson: line %d, column %d", &line, &column)
		return fmt.Errorf("%d:%d: this is not JSON, even with comments and trailing commas", line, column)
	}
	err = json.Unmarshal(standard, into, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	if wrong, ok := errors.AsType[*json.SemanticError](err); ok {
		return fmt.Errorf(" the value at %.200q is not of the type that MCP clients expect", wrong.JSONPointer)
	} else if err != nil {
		return errors.New(" this JSON cannot be read")
	}
	return nil
}

func parseTOML(text []byte, into *config) error {
	err := toml.Unmarshal(text, into)
	if located, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, column := located.Position()
		return fmt.Errorf("%d:%d: this is not TOML as Codex expects it", line, column)
	} else if err != nil {
		return errors.New(" this is not TOML as Codex expects it")
	}
	return nil
}

func (c *config) walk(project string, visit func(project, name string, e entry)) {
	if c == nil {
		return
	}
	for _, entries := range []map[string]entry{c.Common, c.VSCode, c.Dotted, c.Codex} {
		for _, name := range slices.Sorted(maps.Keys(entries)) {
			visit(project, name, entries[name])
		}
	}
	for _, inner := range []*config{c.MCP, c.Settings, c.Customizations, c.Editor} {
		inner.walk(project, visit)
	}
	for _, name := range slices.Sorted(maps.Keys(c.Projects)) {
		inner := c.Projects[name]
		inner.walk(name, visit)
	}
}

func (e entry) address() string { return cmp.Or(e.HTTPURL, e.URL) }

func (e entry) classify(p *policy.Policy) (kind, target string) {
	if e.Command != "" {
		// Some write a whole command line here, which may begin by setting a key.
		words := strings.Fields(e.Command)
		if len(words) == 0 || strings.Contains(words[0], "=") || strings.Contains(words[0], "://") || holdsKey(words[0]) {
			return Local, "(not shown)"
		}
		return Local, path.Base(strings.ReplaceAll(words[0], `\`, "/"))
	}
	if s := p.ServerAt(e.address()); s != nil {
		return Registered, s.Name
	}
	if u, err := url.Parse(e.address()); err == nil && u.Host != "" {
		return Unregistered, u.Scheme + "://" + u.Host
	}
	return Unregistered, "(not shown)"
}
