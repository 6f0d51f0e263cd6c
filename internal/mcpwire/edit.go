package mcpwire

import (
	"bytes"
	"errors"

	"github.com/go-json-experiment/json/jsontext"
)

// A Member is a part of a server's message that a guard may replace.
type Member int

// The members that an [Editor] stops at. Method is that of a request, a
// notification or an input request. The rest are members of a result.
const (
	none Member = iota
	Method
	Tools
	Prompts
	Resources
	Templates
	CacheScope
	NextCursor
)

// resultMembers is by folded key.
var resultMembers = map[string]Member{
	"tools": Tools, "prompts": Prompts, "resources": Resources, "resourcetemplates": Templates,
	"cachescope": CacheScope, "nextcursor": NextCursor,
}

// An EditFunc returns the value to send in place of a member's. It must not
// keep the value, nor add line breaks.
type EditFunc func(Member, jsontext.Value) jsontext.Value

// An Editor rewrites a reply as it streams by. It holds back only the value of
// a [Member], so its memory does not grow with the reply.
type Editor interface {
	// Append appends to out what may be sent now that in has arrived.
	Append(out, in []byte) ([]byte, error)
}

// NewEditor returns the editor of an event stream, or else of a JSON body.
func NewEditor(eventStream bool, edit EditFunc) Editor {
	if eventStream {
		return &eventEditor{data: jsonEditor{edit: edit}}
	}
	return &jsonEditor{edit: edit}
}

// longestKey fits any key of interest with every letter escaped.
const longestKey = 128

// A jsonEditor follows strings and braces, and leaves validation to the client.
// A decoder would hold each string whole, and one string can be the whole reply.
type jsonEditor struct {
	edit EditFunc

	inString, escaped bool
	text              []byte // the start of the latest string, with its quotes

	// Arrays are not counted, so each message of a batch is edited as if alone.
	depth                    int
	inResult, inInputRequest bool

	member  Member // whose value is being held
	held    []byte
	nesting int // within held
}

func (e *jsonEditor) Append(out, in []byte) ([]byte, error) {
	for len(in) > 0 {
		n, next := 1, none
		switch c := in[0]; {
		case e.inString:
			n = e.scanString(in)
		case c == '"':
			e.inString, e.text = true, append(e.text[:0], c)
		case c == 0:
			return out, errors.New("the reply is not in UTF-8")
		case e.member == none:
			next = e.follow(c)
		case c == '{' || c == '[':
			e.nesting++
		case e.nesting > 0 && (c == '}' || c == ']'):
			e.nesting--
		case e.nesting == 0 && (c == '}' || c == ','):
			out = append(out, e.edit(e.member, bytes.TrimSpace(e.held))...)
			e.member, e.held = none, nil
			e.follow(c)
		}
		if e.member == none {
			out, e.member = append(out, in[:n]...), next
		} else if e.held = append(e.held, in[:n]...); len(e.held) > MaxSize {
			return out, errors.New("a list in the reply is larger than 16 MiB")
		}
		in = in[n:]
	}
	return out, nil
}

// scanString returns how much of in belongs to the open string.
func (e *jsonEditor) scanString(in []byte) int {
	n := 0
	for ; n < len(in) && e.inString; n++ {
		e.inString = e.escaped || in[n] != '"'
		e.escaped = !e.escaped && in[n] == '\\'
	}
	e.text = append(e.text, in[:min(n, longestKey-len(e.text))]...)
	return n
}

// follow tracks the place in the message, and returns the member whose value starts after c.
func (e *jsonEditor) follow(c byte) Member {
	switch {
	case c == '{':
		e.depth++
	case c == '}' && e.depth > 0:
		e.depth--
	case c == ':' && (e.depth == 1 || e.depth == 2 || e.depth == 4 && e.inInputRequest):
		return e.enter()
	}
	return none
}

// enter takes the latest string as a key.
func (e *jsonEditor) enter() Member {
	// A key that does not unquote is none of ours.
	unquoted, _ := jsontext.AppendUnquote(make([]byte, 0, longestKey), e.text)
	key := appendFolded(make([]byte, 0, longestKey), string(unquoted))
	switch e.depth {
	case 1:
		e.inResult = string(key) == "result"
	case 2:
		// Input requests come in results, and in the params of a task's notification.
		e.inInputRequest = string(key) == "inputrequests"
		if e.inResult {
			return resultMembers[string(key)]
		}
		return none
	}
	if string(key) == "method" {
		return Method
	}
	return none
}
