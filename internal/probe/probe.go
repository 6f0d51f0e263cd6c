// Package probe is an MCP client that only asks a server about itself. Unlike
// an SDK it keeps replies as they were sent, and can send a faulty request.
package probe

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/emas/emas/internal/mcpwire"
)

// A Client talks to one URL. Its HTTP client must follow no redirect.
type Client struct {
	HTTP *http.Client
	URL  string
	// Credential, if set, authorizes each request.
	Credential Credential
}

// A Credential sets a request's headers.
type Credential func(*http.Request) error

// A Message is one request or notification.
type Message struct {
	Method   string
	Revision string
	Session  string
	Cursor   string
	Name     string // of a prompt
	// Header replaces the headers that the rest implies.
	Header http.Header
}

// An Answer is a server's reply. One that is not JSON-RPC has only a status and a header.
type Answer struct {
	Status int            `json:"-"`
	Header http.Header    `json:"-"`
	Result jsontext.Value `json:"result"`
	Error  struct {
		Code    int    `json:"code"`
		Message string `json:"message"`
	} `json:"error"`
}

// Served reports whether the server did what was asked.
func (a *Answer) Served() bool { return a.Status == http.StatusOK && a.Result.Kind() == '{' }

func (a *Answer) String() string {
	if a.Error.Code == 0 {
		return fmt.Sprintf("HTTP %d", a.Status)
	}
	return fmt.Sprintf("HTTP %d, error %d %+.200q", a.Status, a.Error.Code, a.Error.Message)
}

const identity = `{"name":"emas-probe","version":"1"}`

func (m Message) body() string {
	var params []string
	switch {
	case m.Method == "initialize":
		params = append(params, fmt.Sprintf(`"protocolVersion":%q,"capabilities":{},"clientInfo":%s`, m.Revision, identity))
	case m.Revision >= mcpwire.Revision:
		params = append(params, fmt.Sprintf(`"_meta":{%q:%q,"io.modelcontextprotocol/clientCapabilities":{},"io.modelcontextprotocol/clientInfo":%s}`,
			mcpwire.VersionKey, m.Revision, identity))
	}
	if m.Name != "" {
		params = append(params, fmt.Sprintf(`"name":%q`, m.Name))
	}
	if m.Cursor != "" {
		cursor, _ := jsontext.AppendQuote(nil, m.Cursor) // it came from JSON
		params = append(params, `"cursor":`+string(cursor))
	}
	id := `"id":1,`
	if strings.HasPrefix(m.Method, "notifications/") {
		id = ""
	}
	return fmt.Sprintf(`{"jsonrpc":"2.0",%s"method":%q,"params":{%s}}`, id, m.Method, strings.Join(params, ","))
}

func (m Message) header() http.Header {
	h := http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	if m.Method != "initialize" {
		h.Set(mcpwire.VersionHeader, m.Revision)
	}
	if m.Revision >= mcpwire.Revision {
		h.Set(mcpwire.MethodHeader, m.Method)
	}
	if m.Session != "" {
		h.Set(mcpwire.SessionHeader, m.Session)
	}
	maps.Copy(h, m.Header)
	return h
}

// Send posts a message. An error means that no whole answer came.
func (c Client) Send(ctx context.Context, m Message) (*Answer, error) {
	response, err := c.do(ctx, http.MethodPost, m.header(), m.body())
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	a := &Answer{Status: response.StatusCode, Header: response.Header}
	body := http.MaxBytesReader(nil, response.Body, mcpwire.MaxSize)
	if isEventStream(response) {
		err = events(body, func(_ string, data []byte) bool { return !a.read(data) })
	} else {
		var data []byte
		data, err = io.ReadAll(body)
		a.read(data)
	}
	if err != nil {
		return nil, fmt.Errorf("read the answer to %s: %w", m.Method, err)
	}
	return a, nil
}

// read reports whether the message is a reply. A fault inside a result is left for its reader to name.
func (a *Answer) read(message []byte) bool {
	_ = json.Unmarshal(message, a, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	return a.Result != nil || a.Error.Code != 0
}

func (c Client) do(ctx context.Context, method string, header http.Header, body string) (*http.Response, error) {
	r, err := http.NewRequestWithContext(ctx, method, c.URL, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	if r.Header = header; c.Credential != nil {
		if err := c.Credential(r); err != nil {
			return nil, err
		}
	}
	return c.HTTP.Do(r)
}

func isEventStream(r *http.Response) bool {
	return strings.HasPrefix(strings.ToLower(r.Header.Get("Content-Type")), "text/event-stream")
}

// events passes on each server-sent event until yield returns false.
func events(stream io.Reader, yield func(name string, data []byte) bool) error {
	lines := bufio.NewScanner(stream)
	lines.Buffer(nil, mcpwire.MaxSize)
	var name string
	var data []byte
	for lines.Scan() {
		field, value, _ := bytes.Cut(lines.Bytes(), []byte(":"))
		switch {
		case string(field) == "event":
			name = string(bytes.TrimSpace(value))
		case string(field) == "data":
			data = append(append(data, value...), '\n')
		case len(lines.Bytes()) == 0:
			if data != nil && !yield(name, data) {
				return nil
			}
			name, data = "", nil
		}
	}
	return lines.Err()
}
