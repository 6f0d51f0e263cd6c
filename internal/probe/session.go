package probe

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/emas/emas/internal/contract"
	"github.com/emas/emas/internal/mcpwire"
)

// Revisions are those of Streamable HTTP, newest first.
var Revisions = []string{mcpwire.Revision, "2025-11-25", "2025-06-18", "2025-03-26"}

// A Session is a server that has answered in one revision. Close it.
type Session struct {
	Revision     string
	Capabilities map[string]jsontext.Value

	client Client
	id     string
}

// A Refusal is an answer that opened no session.
type Refusal struct{ *Answer }

func (r Refusal) Error() string { return "the server answered " + r.String() }

// Opening returns the message with which a client of that revision starts.
func Opening(revision string) Message {
	if revision >= mcpwire.Revision {
		return Message{Method: "server/discover", Revision: revision}
	}
	return Message{Method: "initialize", Revision: revision}
}

// Open starts as a client of that revision would. Before 2026-07-28 the server may choose another.
func (c Client) Open(ctx context.Context, revision string) (*Session, error) {
	a, err := c.Send(ctx, Opening(revision))
	if err != nil {
		return nil, err
	}
	var result struct {
		Chosen       string                    `json:"protocolVersion"`
		Supported    []string                  `json:"supportedVersions"`
		Capabilities map[string]jsontext.Value `json:"capabilities"`
	}
	if !a.Served() || json.Unmarshal(a.Result, &result) != nil {
		return nil, Refusal{a}
	}
	if slices.Contains(result.Supported, revision) {
		result.Chosen = revision
	}
	if result.Chosen == "" {
		return nil, Refusal{a}
	}
	s := &Session{result.Chosen, result.Capabilities, c, a.Header.Get(mcpwire.SessionHeader)}
	if revision < mcpwire.Revision {
		_, err = c.Send(ctx, s.message("notifications/initialized", ""))
	}
	return s, err
}

// Connect opens a session in the newest revision that the server has.
func (c Client) Connect(ctx context.Context) (*Session, error) {
	s, err := c.Open(ctx, Revisions[0])
	if _, refused := errors.AsType[Refusal](err); refused {
		return c.Open(ctx, Revisions[1])
	}
	return s, err
}

func (s *Session) message(method, cursor string) Message {
	return Message{Method: method, Revision: s.Revision, Session: s.id, Cursor: cursor}
}

// Close lets the server forget the session.
func (s *Session) Close(ctx context.Context) {
	if s.id == "" {
		return
	}
	if response, err := s.client.do(ctx, http.MethodDelete, s.message("", "").header(), ""); err == nil {
		_ = response.Body.Close()
	}
}

const maxPages = 100

// Contract lists the server's tools.
func (s *Session) Contract(ctx context.Context) (*contract.Contract, error) {
	if s.Capabilities["tools"] == nil {
		return contract.New(s.client.URL, nil)
	}
	var tools []jsontext.Value
	cursor, size := "", 0
	for range maxPages {
		a, err := s.client.Send(ctx, s.message("tools/list", cursor))
		if err != nil {
			return nil, err
		} else if !a.Served() {
			return nil, fmt.Errorf("list the tools: %w", Refusal{a})
		}
		var page struct {
			Tools []jsontext.Value `json:"tools"`
			Next  string           `json:"nextCursor"`
		}
		if err := json.Unmarshal(a.Result, &page); err != nil {
			return nil, fmt.Errorf("read the list of tools: %w", err)
		}
		tools, cursor, size = append(tools, page.Tools...), page.Next, size+len(a.Result)
		if size > contract.MaxSize {
			break
		} else if cursor == "" {
			return contract.New(s.client.URL, tools)
		}
	}
	return nil, errors.New("the list of tools is over the limit of 100 pages or 8 MiB")
}

// Contract lists the server's tools in a session of its own.
func (c Client) Contract(ctx context.Context) (*contract.Contract, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	s, err := c.Connect(ctx)
	if err != nil {
		return nil, err
	}
	defer s.Close(ctx)
	return s.Contract(ctx)
}

// SpeaksSSE reports whether the URL opens the HTTP+SSE transport of 2024-11-05.
// That is not known if the request was turned away or not answered.
func (c Client) SpeaksSSE(ctx context.Context) (speaks, known bool) {
	// That transport names its endpoint at once. A newer server's stream may stay silent.
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	response, err := c.do(ctx, http.MethodGet, http.Header{"Accept": {"text/event-stream"}}, "")
	if err != nil {
		return false, false
	}
	defer response.Body.Close()
	_ = events(response.Body, func(name string, _ []byte) bool {
		speaks = isEventStream(response) && name == "endpoint"
		return false
	})
	s := response.StatusCode
	return speaks, s != http.StatusUnauthorized && s != http.StatusForbidden && s != http.StatusTooManyRequests && s < http.StatusInternalServerError
}
