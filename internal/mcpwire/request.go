package mcpwire

import (
	"bytes"
	"errors"
	"io"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// A Request is what a guard needs to know of one message from a client.
type Request struct {
	ID     jsontext.Value // nil in a notification
	Method string         // empty in a reply to the server
	// Name is the tool, prompt, resource or task that the method acts on.
	Name string
	// RefType says whether a completion's Name is a "ref/prompt" or a "ref/resource".
	RefType string
	// Subscriptions are the resources that subscriptions/listen asks for.
	Subscriptions []string

	Meta        jsontext.Value // params._meta
	Version     string         // from Meta
	Traceparent string         // from Meta
}

// VersionKey is the member of _meta that names the revision.
const VersionKey = "io.modelcontextprotocol/protocolVersion"

// The keys that are read in each object, by their folded spelling.
var (
	messageKeys = keys("jsonrpc", "id", "method", "params", "result", "error")
	paramsKeys  = keys("name", "uri", "taskId", "ref", "notifications", "_meta")
	refKeys     = keys("type", "name", "uri")
	filterKeys  = keys("resourceSubscriptions")
	metaKeys    = keys(VersionKey, "traceparent")
)

func keys(names ...string) map[string]string {
	byFolded := map[string]string{}
	for _, name := range names {
		byFolded[string(appendFolded(nil, name))] = name
	}
	return byFolded
}

// Parse reads the body of a POST, to which the result refers. With an error,
// the result holds what was read before the fault.
func Parse(body []byte) (Request, *Error) {
	p := parser{body: body, decoder: jsontext.NewDecoder(bytes.NewBuffer(body))}
	if p.decoder.PeekKind() == '[' {
		return Request{}, &Error{CodeInvalidRequest, "batches are not accepted; send each message in a request of its own"}
	}
	p.object("the message", messageKeys, p.messageMember)
	if p.fault == nil {
		if _, err := p.decoder.ReadToken(); !errors.Is(err, io.EOF) {
			p.fail(&Error{CodeParse, "the body goes on after its message"})
		}
	}
	if p.jsonrpc != "2.0" || p.hasMethod == p.hasOutcome || p.hasMethod && p.Method == "" {
		p.fail(&Error{CodeInvalidRequest, "the body is not a JSON-RPC 2.0 request, notification or response"})
	}
	p.Name = p.subject()
	return p.Request, p.fault
}

// A parser keeps its first fault, and reads nothing after it.
type parser struct {
	Request
	body    []byte
	decoder *jsontext.Decoder
	fault   *Error

	hasMethod, hasOutcome                       bool
	jsonrpc, name, uri, taskID, refName, refURI string
}

func (p *parser) messageMember(key string) {
	switch key {
	case "jsonrpc":
		p.jsonrpc = p.text(key)
	case "id":
		if kind := p.decoder.PeekKind(); kind == '{' || kind == '[' {
			p.fail(&Error{CodeInvalidRequest, "id must be a string or a number"})
		}
		p.ID = p.raw(p.skip)
	case "method":
		p.Method, p.hasMethod = p.text(key), true
	case "params":
		p.object(key, paramsKeys, p.paramsMember)
	case "result", "error":
		p.hasOutcome = true
		p.skip()
	default:
		p.fail(errorf(CodeInvalidRequest, "%.64q is not a member of a JSON-RPC message", key))
	}
}

func (p *parser) paramsMember(key string) {
	switch key {
	case "name":
		p.name = p.text(key)
	case "uri":
		p.uri = p.text(key)
	case "taskId":
		p.taskID = p.text(key)
	case "ref":
		p.object(key, refKeys, p.refMember)
	case "notifications":
		p.object(key, filterKeys, p.filterMember)
	case "_meta":
		p.Meta = p.raw(func() { p.object(key, metaKeys, p.metaMember) })
	default:
		p.skip()
	}
}

func (p *parser) refMember(key string) {
	switch key {
	case "type":
		p.RefType = p.text(key)
	case "name":
		p.refName = p.text(key)
	case "uri":
		p.refURI = p.text(key)
	default:
		p.skip()
	}
}

func (p *parser) filterMember(key string) {
	if key != "resourceSubscriptions" {
		p.skip()
		return
	}
	p.each('[', key+" must be an array", func() {
		p.Subscriptions = append(p.Subscriptions, p.text("each subscription"))
	})
}

func (p *parser) metaMember(key string) {
	switch key {
	case VersionKey:
		p.Version = p.text(key)
	case "traceparent":
		p.Traceparent = p.text(key)
	default:
		p.skip()
	}
}

func (p *parser) subject() string {
	switch p.Method {
	case "tools/call", "prompts/get":
		return p.name
	case "resources/read", "resources/subscribe", "resources/unsubscribe":
		return p.uri
	case "tasks/get", "tasks/result", "tasks/update", "tasks/cancel":
		return p.taskID
	case "completion/complete":
		// With both, a server that ignores the type could pick the other.
		if p.RefType == "ref/prompt" && p.refURI == "" {
			return p.refName
		}
		if p.RefType == "ref/resource" && p.refName == "" {
			return p.refURI
		}
	}
	return ""
}

func (p *parser) fail(fault *Error) {
	if p.fault == nil {
		p.fault = fault
	}
}

func (p *parser) token() jsontext.Token {
	if p.fault != nil {
		return jsontext.Null
	}
	token, err := p.decoder.ReadToken()
	switch {
	case errors.Is(err, jsontext.ErrDuplicateName):
		p.fail(&Error{CodeInvalidRequest, "an object has the same key twice"})
	case err != nil:
		p.fail(&Error{CodeParse, "the body is not valid JSON in UTF-8"})
	case p.decoder.StackDepth() > MaxDepth:
		p.fail(&Error{CodeInvalidRequest, "the message is nested more than 128 levels deep"})
	default:
		return token
	}
	return jsontext.Null
}

// each calls read until the object or array ends. A null counts as empty.
func (p *parser) each(open jsontext.Kind, otherwise string, read func()) {
	switch p.token().Kind() {
	case 'n':
	case open:
		for p.fault == nil && !slices.Contains([]jsontext.Kind{'}', ']'}, p.decoder.PeekKind()) {
			read()
		}
		p.token()
	default:
		p.fail(&Error{CodeInvalidRequest, otherwise})
	}
}

// object has member read each value, and refuses lookalikes of the known keys.
func (p *parser) object(what string, known map[string]string, member func(key string)) {
	p.each('{', what+" must be an object", func() {
		key := p.token().String()
		if exact, ok := known[string(appendFolded(make([]byte, 0, 64), key))]; ok && exact != key {
			p.fail(errorf(CodeInvalidRequest, "a key must be spelt exactly %q", exact))
		}
		member(key)
	})
}

func (p *parser) text(what string) string {
	token := p.token()
	if token.Kind() != '"' {
		p.fail(errorf(CodeInvalidParams, "%s must be a string", what))
		return ""
	}
	return token.String()
}

// skip passes over a value token by token, so that its depth is checked too.
func (p *parser) skip() {
	depth := p.decoder.StackDepth()
	for p.token(); p.fault == nil && p.decoder.StackDepth() > depth; {
		p.token()
	}
}

// raw returns the text of the member's value that read consumes.
func (p *parser) raw(read func()) jsontext.Value {
	start := p.decoder.InputOffset()
	if read(); p.fault != nil {
		return nil
	}
	return bytes.TrimLeft(p.body[start:p.decoder.InputOffset()], ": \t\r\n")
}
