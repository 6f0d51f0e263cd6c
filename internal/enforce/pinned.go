package enforce

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/maypok86/otter/v2"

	"github.com/emas/emas/internal/contract"
	"github.com/emas/emas/internal/mcpwire"
)

const (
	maxToolLists = 4096
	maxListPages = 100
	listTimeout  = 10 * time.Second
)

// liveTools remembers what the server lately said its tools are. A server may
// define them differently for each caller and session, so each has a list.
type liveTools struct {
	lists   *otter.Cache[listOwner, *toolList]
	changes atomic.Uint64
}

type listOwner struct{ subject, client, session string }

type toolList struct {
	digests map[string]string
	asked   time.Time
	changes uint64 // the count when it was asked for
}

func newToolLists() *otter.Cache[listOwner, *toolList] {
	return otter.Must(&otter.Options[listOwner, *toolList]{MaximumSize: maxToolLists})
}

// forget is called on any sign that a tool has changed.
func (t *liveTools) forget() { t.changes.Add(1) }

// digestOf returns "" for a definition that has no digest.
func digestOf(tool jsontext.Value) string {
	digest, _ := contract.Digest(tool)
	return digest
}

func (r *rules) isApproved(tool, digest string) bool {
	return digest != "" && r.approved[tool] == digest
}

// checkPinned refuses a call of a tool whose live definition is not the approved
// one. It asks the server itself, so it does not depend on anyone listing tools.
func (g *Guard) checkPinned(c *call, inner *http.Request, next http.Handler) *refusal {
	if c.message.Method != "tools/call" || !c.access.server.Enforcement.GetPinned() {
		return nil
	}
	owner := listOwner{c.claims.Subject, c.claims.ClientID, inner.Header.Get(mcpwire.SessionHeader)}
	list, ok := g.tools.lists.GetIfPresent(owner)
	if changes := g.tools.changes.Load(); !ok || list.changes != changes || time.Since(list.asked) > g.timing.relist {
		list = &toolList{digests: map[string]string{}, asked: time.Now(), changes: changes}
		if refused := list.fetch(inner, c.message.Meta, next); refused != nil {
			return refused
		}
		g.tools.lists.Set(owner, list)
	}
	if name := c.message.Name; !c.access.isApproved(name, list.digests[name]) {
		return forbidden(c.access.rules, c.targets[0].String()+" is new or has changed, and awaits approval",
			fmt.Sprintf("its digest is %q, and the approved one is %q", list.digests[name], c.access.approved[name]))
	}
	return nil
}

// fetch lists the tools as the sender of like would.
func (l *toolList) fetch(like *http.Request, meta jsontext.Value, next http.Handler) *refusal {
	ctx, cancel := context.WithTimeout(like.Context(), listTimeout)
	defer cancel()
	cursor := ""
	for range maxListPages {
		page := &listing{header: http.Header{}, digests: l.digests}
		page.receive(next, listRequest(ctx, like, meta, cursor))
		switch {
		case page.status == http.StatusNotFound && like.Header.Get(mcpwire.SessionHeader) != "":
			return noSession("the server has ended the session")
		case page.err != nil:
			return badGateway(fmt.Errorf("list the pinned tools: %w", page.err))
		case !page.listed:
			return badGateway(fmt.Errorf("list the pinned tools: the answer has status %d and no list", page.status))
		case page.nextCursor == "":
			return nil
		}
		cursor = page.nextCursor
	}
	return badGateway(errors.New("list the pinned tools: there are more than 100 pages"))
}

func listRequest(ctx context.Context, like *http.Request, meta jsontext.Value, cursor string) *http.Request {
	r := like.Clone(ctx)
	for name := range r.Header {
		if name == mcpwire.NameHeader || strings.HasPrefix(name, "Mcp-Param-") {
			delete(r.Header, name)
		}
	}
	r.Header.Set(mcpwire.MethodHeader, "tools/list")
	params, _ := json.Marshal(struct { // both have been parsed
		Meta   jsontext.Value `json:"_meta,omitempty"`
		Cursor string         `json:"cursor,omitzero"`
	}{meta, cursor})
	setBody(r, fmt.Appendf(nil, `{"jsonrpc":"2.0","id":"emas-%s","method":"tools/list","params":%s}`, newReference(), params))
	return r
}

// A listing is the http.ResponseWriter that takes in one page of tools.
type listing struct {
	header http.Header
	status int
	editor mcpwire.Editor
	err    error

	digests    map[string]string
	listed     bool
	nextCursor string
}

func (l *listing) receive(next http.Handler, r *http.Request) {
	defer func() {
		// A proxy's way to say that the answer broke off. The caller's own connection is sound.
		if v := recover(); v == http.ErrAbortHandler { //nolint:errorlint // net/http compares it so too
			l.err = errors.New("the answer broke off")
		} else if v != nil {
			panic(v)
		}
	}()
	next.ServeHTTP(l, r)
}

func (l *listing) Header() http.Header { return l.header }

func (l *listing) WriteHeader(status int) { l.status = status }

func (l *listing) Flush() {}

func (l *listing) Write(p []byte) (int, error) {
	if l.editor == nil {
		l.editor = mcpwire.NewEditor(isEventStream(l.header), l.collect)
	}
	if _, err := l.editor.Append(nil, p); err != nil {
		l.err = err
	}
	return len(p), l.err
}

func (l *listing) collect(member mcpwire.Member, value jsontext.Value) jsontext.Value {
	switch member {
	case mcpwire.NextCursor:
		_ = json.Unmarshal(value, &l.nextCursor) // what is no string ends the list
	case mcpwire.Tools:
		l.listed = true
		for _, entry := range splitList(value) {
			if t, ok := listedTarget(member, entry); ok {
				digest := digestOf(entry)
				// Of two definitions under one name, either might be the one that runs.
				if other, twice := l.digests[t.Name]; twice && other != digest {
					digest = ""
				}
				l.digests[t.Name] = digest
			}
		}
	}
	return nil
}
