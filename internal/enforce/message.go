package enforce

import (
	"bytes"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"strings"

	"github.com/emas/emas/internal/mcpwire"
	"github.com/emas/emas/internal/policy"
)

// read learns what the request asks for.
func (c *call) read() *refusal {
	switch c.request.Method {
	case http.MethodGet, http.MethodDelete:
		return nil
	case http.MethodPost:
	default:
		return &refusal{status: http.StatusMethodNotAllowed, message: "MCP uses only POST, GET and DELETE"}
	}
	if refused := c.readBody(); refused != nil {
		return refused
	}
	var fault *mcpwire.Error
	if c.message, fault = mcpwire.Parse(c.body); fault == nil {
		fault = c.message.CheckHeaders(c.request.Header)
	}
	if fault != nil {
		return malformed(fault)
	}
	return c.findTargets()
}

func (c *call) readBody() *refusal {
	r := c.request
	if !isPlainJSON(r.Header) {
		return &refusal{status: http.StatusUnsupportedMediaType, message: "send the message as application/json in UTF-8, with no Content-Encoding"}
	}
	var body bytes.Buffer
	var err error = &http.MaxBytesError{}
	if r.ContentLength <= mcpwire.MaxSize {
		// Memory for a large body is taken only as its bytes arrive.
		body.Grow(int(min(max(r.ContentLength, 0), 64<<10)) + bytes.MinRead)
		_, err = body.ReadFrom(http.MaxBytesReader(nil, r.Body, mcpwire.MaxSize))
	}
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return &refusal{status: http.StatusRequestEntityTooLarge, message: "the message is larger than the limit of 16 MiB"}
	}
	if err != nil {
		return &refusal{status: http.StatusBadRequest, message: "the message did not arrive whole", detail: err.Error()}
	}
	c.body = body.Bytes()
	return nil
}

// isPlainJSON reports whether the server will parse the same bytes in the same
// way. Some would unzip them, or read them as UTF-7 or as a form.
func isPlainJSON(h http.Header) bool {
	if len(h["Content-Type"]) != 1 || len(h["Content-Encoding"]) > 0 {
		return false
	}
	mediaType, params, err := mime.ParseMediaType(h.Get("Content-Type"))
	return err == nil && mediaType == "application/json" &&
		(len(params) == 0 || len(params) == 1 && strings.EqualFold(params["charset"], "utf-8"))
}

// findTargets is the table of MCP's methods.
func (c *call) findTargets() *refusal {
	m := &c.message
	if m.Version >= mcpwire.Revision && (m.Method == "resources/subscribe" || m.Method == "tasks/list") {
		return unknownMethod(m) // that revision removed them
	}
	switch m.Method {
	case "", "initialize", "server/discover", "ping", "logging/setLevel", "resources/unsubscribe",
		"tools/list", "prompts/list", "resources/list", "resources/templates/list":
		return nil
	case "tasks/get", "tasks/result", "tasks/update", "tasks/cancel":
		// A task's id is a secret that only an allowed call was given.
		return nil
	case "tasks/list":
		if c.request.Header.Get(mcpwire.SessionHeader) == "" {
			return &refusal{status: http.StatusForbidden, message: "tasks can be listed only within a session"}
		}
		return nil
	case "tools/call":
		return c.addTargets(policy.Tool, m.Name)
	case "prompts/get":
		return c.addTargets(policy.Prompt, m.Name)
	case "resources/read", "resources/subscribe":
		return c.addTargets(policy.Resource, m.Name)
	case "subscriptions/listen":
		return c.addTargets(policy.Resource, m.Subscriptions...)
	case "completion/complete":
		if m.RefType == "ref/prompt" {
			return c.addTargets(policy.Prompt, m.Name)
		}
		return c.addTargets(policy.Resource, m.Name)
	}
	if m.ID == nil && strings.HasPrefix(m.Method, "notifications/") {
		return nil
	}
	return unknownMethod(m)
}

func unknownMethod(m *mcpwire.Request) *refusal {
	unknown := &refusal{status: http.StatusNotFound, code: mcpwire.CodeMethodNotFound, message: fmt.Sprintf("policy knows no method %.100q", m.Method)}
	if m.Version < mcpwire.Revision {
		// To an older client, 404 says that its session is over.
		unknown.status = http.StatusBadRequest
	}
	return unknown
}

// maxTargets bounds the work of judging one call, which is repeated while it is open.
const maxTargets = 1000

func (c *call) addTargets(kind policy.Kind, names ...string) *refusal {
	if len(names) > maxTargets {
		return malformed(&mcpwire.Error{Code: mcpwire.CodeInvalidParams, Message: "the request names more than 1000 resources"})
	}
	for _, name := range names {
		t, fault := newTarget(kind, name)
		if fault != nil {
			return malformed(fault)
		}
		c.targets = append(c.targets, t)
	}
	return nil
}
