package check

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/emas/emas/internal/contract"
	"github.com/emas/emas/internal/finding"
	"github.com/emas/emas/internal/mcpwire"
	"github.com/emas/emas/internal/probe"
)

func (c *Check) protocol(ctx context.Context, client probe.Client, session *probe.Session) {
	c.revisions(ctx, client, session)
	c.headers(ctx, client, session)
	c.contract(ctx, session)
	switch {
	case c.found.About("logging") != nil:
	case session.Capabilities["logging"] != nil:
		c.deprecated("logging", "the server declares the logging capability")
	default:
		c.pass("logging", "the server does not declare it")
	}
}

func (c *Check) revisions(ctx context.Context, client probe.Client, newest *probe.Session) {
	spoken := []string{newest.Revision}
	for _, revision := range probe.Revisions[1:] {
		if s, err := client.Open(ctx, revision); err == nil {
			if s.Close(ctx); !slices.Contains(spoken, s.Revision) {
				spoken = append(spoken, s.Revision)
			}
		}
	}
	if detail := fmt.Sprintf("it speaks %.200s", strings.Join(spoken, ", ")); newest.Revision == mcpwire.Revision {
		c.pass("revisions", detail)
	} else {
		c.add("revisions", finding.Warn, detail, "upgrade its SDK to one with MCP "+mcpwire.Revision)
	}
}

// headers sends lies that do nothing even if they are believed.
func (c *Check) headers(ctx context.Context, client probe.Client, session *probe.Session) {
	if session.Revision != mcpwire.Revision {
		c.add("headers", finding.NoEvidence, "its revision does not mirror requests in headers", "let no proxy decide by Mcp-Method or Mcp-Name")
		return
	}
	for _, lie := range []struct{ method, name, header, value string }{
		{"tools/list", "", mcpwire.MethodHeader, "server/discover"},
		{"prompts/get", "emas-probe:body", mcpwire.NameHeader, "emas-probe:header"},
	} {
		a, err := client.Send(ctx, probe.Message{Method: lie.method, Name: lie.name, Revision: session.Revision, Header: http.Header{lie.header: {lie.value}}})
		if err != nil {
			c.add("headers", finding.Fail, fmt.Sprintf("a false %s got no answer: %.300v", lie.header, err), "check again, and read the server's log")
			return
		}
		if a.Status != http.StatusBadRequest || a.Error.Code != mcpwire.CodeHeaderMismatch {
			c.add("headers", finding.Fail, fmt.Sprintf("a false %s got %v", lie.header, a), useGuard+"answer 400 with error -32020 when a header and the body disagree")
			return
		}
	}
	c.pass("headers", "headers that disagree with the body get error -32020")
}

func (c *Check) contract(ctx context.Context, session *probe.Session) {
	var err error
	if c.Live, err = session.Contract(ctx); err != nil {
		c.add("contract", finding.Fail, fmt.Sprintf("%.300v", err), "make tools/list answer any valid token, with one definition for each name")
		return
	}
	c.found = append(c.found, Drift(c.Server.Name, c.Approved, c.Live, time.Now())...)
}

// Drift compares the tools that were seen at some time with the approved ones, which may be nil.
func Drift(server string, approved, seen *contract.Contract, at time.Time) (found finding.List) {
	fix := fmt.Sprintf("run `emas contracts pull %s FILE`, review the file, and approve it", server)
	if approved == nil {
		found.Add(at, "contract", finding.NoEvidence, "no contract has been approved", fix)
		return found
	}
	var changed []string
	for _, change := range contract.Diff(approved, seen) {
		changed = append(changed, fmt.Sprintf("%+.100q %s", change.Tool, change.Kind))
	}
	if len(changed) == 0 {
		found.Add(at, "contract", finding.Pass, "the tools are the approved ones", "")
	} else {
		found.Add(at, "contract", finding.Fail, fmt.Sprintf("the tools have drifted: %.500s", strings.Join(changed, ", ")), fix)
	}
	return found
}

func (c *Check) oldTransport(ctx context.Context, client probe.Client) {
	switch speaks, known := client.SpeaksSSE(ctx); {
	case !known:
		c.add("http_sse", finding.NoEvidence, "a GET of the resource was refused or not answered", "check again")
	case speaks:
		c.deprecated("http_sse", "a GET opens the transport of 2024-11-05")
	default:
		c.pass("http_sse", "a GET of the resource does not open it")
	}
}

// observedFeatures covers those that a server uses only while a tool runs.
func (c *Check) observedFeatures() {
	c.found = append(c.found, Observed(c.Usage.Features)...)
	detail := "only a tool call would show it, and no guard reports"
	if !c.Usage.Since.IsZero() {
		detail = "only a tool call would show it, and guards have reported none since " + c.Usage.Since.Format(time.DateOnly)
	}
	for _, feature := range []string{"roots", "sampling"} {
		if c.found.About(feature) == nil {
			c.add(feature, finding.NoEvidence, detail, "ask the server's owner")
		}
	}
}

// Observed returns a warning for each deprecated feature that guards have seen in use.
func Observed(features map[string]time.Time) (found finding.List) {
	for feature, used := range features {
		found.Add(used, feature, finding.Warn, "deprecated: a guard saw the server use it", migrations[feature])
	}
	return found
}

var migrations = map[string]string{
	"roots":                "take paths as tool arguments or from configuration",
	"sampling":             "call a model's API from the server",
	"logging":              "drop the capability, and log to standard error or OpenTelemetry",
	"dynamic_registration": "remove the endpoint, and list the clients in the policy",
	"http_sse":             "serve Streamable HTTP",
}

func (c *Check) deprecated(feature, detail string) {
	c.add(feature, finding.Warn, "deprecated: "+detail, migrations[feature])
}
