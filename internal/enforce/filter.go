package enforce

import (
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/emas/emas/internal/mcpwire"
	"github.com/emas/emas/internal/policy"
)

// edit is applied to every reply, whatever was asked: a resumed stream replays
// old answers, and a server can send any answer on any of a session's streams.
func (r *reply) edit(member mcpwire.Member, value jsontext.Value) jsontext.Value {
	switch member {
	case mcpwire.Method:
		return r.editMethod(value)
	case mcpwire.CacheScope:
		return jsontext.Value(`"private"`)
	case mcpwire.Tools, mcpwire.Prompts, mcpwire.Resources, mcpwire.Templates:
		return r.filterList(member, value)
	}
	return value
}

func (r *reply) editMethod(value jsontext.Value) jsontext.Value {
	method, _ := jsontext.AppendUnquote(nil, value) // what is no string is no method
	r.guard.usage.notice(deprecatedMethods[string(method)])
	switch string(method) {
	case "notifications/tools/list_changed":
		r.guard.tools.forget()
	case "sampling/createMessage":
		if r.guard.state.Load().rules.server.Enforcement.GetAllowSampling() {
			break
		}
		// Under a name that no client knows, the request fails in the ordinary
		// way, and the server is not left waiting for an answer.
		if r.samplingReference == "" {
			r.samplingReference = newReference()
		}
		return jsontext.Value(`"emas/sampling-refused-by-policy/` + r.samplingReference + `"`)
	}
	return value
}

// filterList keeps what the caller's roles permit, whether or not the token
// has the scope yet: calling it is how a client comes to step up.
func (r *reply) filterList(member mcpwire.Member, list jsontext.Value) jsontext.Value {
	if member == mcpwire.Tools && r.call.claims.IsProbe() {
		// A review must see what is not yet approved. With no role, a probe can call none of it.
		whole, _ := json.Marshal(splitList(list), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
		return whole
	}
	a := newAccess(r.guard.state.Load().rules, r.call.claims)
	entries := slices.DeleteFunc(splitList(list), func(entry jsontext.Value) bool {
		t, ok := listedTarget(member, entry)
		if !ok {
			return true
		}
		if t.Kind == policy.Tool && a.server.Enforcement.GetPinned() && !a.isApproved(t.Name, digestOf(entry)) {
			r.guard.tools.forget()
			return true
		}
		needed := t.Needs(a.server)
		return len(needed) == 0 || !policy.Covers(a.permitted.Scopes, needed)
	})
	filtered, _ := json.Marshal(entries) // each entry has been parsed
	return filtered
}

// splitList returns the entries of a list, or none if it is malformed.
func splitList(list jsontext.Value) []jsontext.Value {
	var entries []jsontext.Value
	// A fault within one entry hides only that entry, when it is read.
	if json.Unmarshal(list, &entries, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)) != nil {
		return nil
	}
	return entries
}

func listedTarget(member mcpwire.Member, entry jsontext.Value) (target, bool) {
	var names struct {
		Name     string `json:"name"`
		URI      string `json:"uri"`
		Template string `json:"uriTemplate"`
	}
	// Matching without case makes "name" beside "Name" a duplicate.
	if json.Unmarshal(entry, &names, json.MatchCaseInsensitiveNames(true)) != nil {
		return target{}, false
	}
	kind, name := policy.Tool, names.Name
	switch member {
	case mcpwire.Prompts:
		kind = policy.Prompt
	case mcpwire.Resources:
		kind, name = policy.Resource, names.URI
	case mcpwire.Templates:
		kind, name = policy.Resource, names.Template
	}
	t, fault := newTarget(kind, name)
	return t, fault == nil
}
