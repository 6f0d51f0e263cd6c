package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/emas/emas/internal/mcpwire"
)

const (
	probeTimeout = 5 * time.Second
	trustFor     = time.Minute
	distrustFor  = 5 * time.Second
)

// A probe finds out whether an upstream rejects requests whose headers lie.
type probe struct {
	upstream *upstream

	mu      sync.Mutex
	err     error
	expires time.Time
}

// verdict returns nil if the upstream lately rejected every lie.
func (p *probe) verdict() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Now().After(p.expires) {
		lifetime := trustFor
		if p.err = p.run(); p.err != nil {
			lifetime = distrustFor
		}
		p.expires = time.Now().Add(lifetime)
	}
	return p.err
}

// A lie is a request that does nothing even if the upstream believes it.
type lie struct {
	about        string
	method, name string // what the headers say
	body         string
	// anyError is for a body that a server may refuse before it compares headers.
	anyError bool
}

const (
	probeMeta = `"_meta":{"` + mcpwire.VersionKey + `":"` + mcpwire.Revision + `","io.modelcontextprotocol/clientCapabilities":{},` +
		`"io.modelcontextprotocol/clientInfo":{"name":"emas-probe","version":"1"}}`
	probeList = `{"jsonrpc":"2.0","id":1,"method":"tools/list","params":{` + probeMeta + `}}`
)

func lieAboutName(method, key string) lie {
	body := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":{%q:"emas-probe:body",%s}}`, method, key, probeMeta)
	return lie{about: "the name in " + method, method: method, name: "emas-probe:header", body: body}
}

var lies = []lie{
	{about: "the method", method: "server/discover", body: probeList},
	{about: "being a notification", method: "notifications/cancelled", body: probeList},
	lieAboutName("tools/call", "name"),
	lieAboutName("prompts/get", "name"),
	lieAboutName("resources/read", "uri"),
	{about: "a batch", method: "server/discover", body: "[" + probeList + "]", anyError: true},
	{about: "a body of an older revision", method: "server/discover", body: `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`, anyError: true},
	{about: "a body with no id", method: "notifications/cancelled", body: strings.Replace(probeList, `"id":1,`, "", 1), anyError: true},
}

func (p *probe) run() error {
	if p.upstream.target.Host == "" {
		return errors.New("no upstream is configured to probe")
	}
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	defer cancel()
	for _, l := range lies {
		status, code, err := p.send(ctx, l)
		if err != nil {
			return fmt.Errorf("the upstream could not be probed: %w", err)
		}
		if status != http.StatusBadRequest || code != mcpwire.CodeHeaderMismatch && !l.anyError {
			return fmt.Errorf("the upstream did not reject headers that lie about %s (status %d, code %d)", l.about, status, code)
		}
	}
	return nil
}

// send returns the answer's HTTP status and JSON-RPC error code.
func (p *probe) send(ctx context.Context, l lie) (status, code int, err error) {
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, "", strings.NewReader(l.body))
	if err != nil {
		return 0, 0, err
	}
	r.Header.Set("Content-Type", "application/json")
	r.Header.Set("Accept", "application/json, text/event-stream")
	r.Header.Set(mcpwire.VersionHeader, mcpwire.Revision)
	r.Header.Set(mcpwire.MethodHeader, l.method)
	if l.name != "" {
		r.Header.Set(mcpwire.NameHeader, l.name)
	}
	p.upstream.address(r)
	response, err := p.upstream.transport.RoundTrip(r)
	if err != nil {
		return 0, 0, err
	}
	defer response.Body.Close()
	var answer struct {
		Error struct {
			Code int `json:"code"`
		} `json:"error"`
	}
	_ = json.UnmarshalRead(io.LimitReader(response.Body, 64<<10), &answer) // any other answer has no code
	return response.StatusCode, answer.Error.Code, nil
}
