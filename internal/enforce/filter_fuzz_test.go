package enforce

import (
	"bytes"
	"encoding/json"
	"slices"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/emas/emas/internal/mcpwire"
	"github.com/emas/emas/internal/policy"
)

func FuzzSplitList(f *testing.F) {
	for _, list := range []string{`[]`, `null`, `{}`, ` [ {"a":1,"a":2} , null,"],["]`, "[\"\xff\"]", `[1,]`, `[1][2]`} {
		f.Add([]byte(list))
	}
	f.Fuzz(func(t *testing.T, list []byte) {
		var want []json.RawMessage
		if json.Unmarshal(list, &want) != nil {
			want = nil
		}
		if got := splitList(list); !slices.EqualFunc(got, want, func(a jsontext.Value, b json.RawMessage) bool { return bytes.Equal(a, b) }) {
			t.Errorf("%q gives %q, want %q", list, got, want)
		}
	})
}

// An entry is judged by the name that a client will read, whether or not its decoder minds letter case.
func FuzzListedTarget(f *testing.F) {
	const plain = `{"name":"search","uri":"file:///docs/a","uriTemplate":"file:///docs/{a}"}`
	for _, entry := range []string{
		plain, `{"name":"search","Name":"delete"}`, `{"name":"search","name":"delete"}`, `{"n\u0061me":"a"}`, `{"NAME":"a"}`, `{"name":1}`, `{"uri":"file:///docs/%2e%2e/etc"}`, `null`,
	} {
		f.Add([]byte(entry))
	}
	f.Fuzz(func(t *testing.T, entry []byte) {
		var exact map[string]json.RawMessage
		var loose struct{ Name, URI, URITemplate string }
		exactErr, looseErr := json.Unmarshal(entry, &exact), json.Unmarshal(entry, &loose)
		for _, c := range []struct {
			member     mcpwire.Member
			kind       policy.Kind
			key, loose string
		}{
			{mcpwire.Tools, policy.Tool, "name", loose.Name},
			{mcpwire.Prompts, policy.Prompt, "name", loose.Name},
			{mcpwire.Resources, policy.Resource, "uri", loose.URI},
			{mcpwire.Templates, policy.Resource, "uriTemplate", loose.URITemplate},
		} {
			got, ok := listedTarget(c.member, entry)
			if !ok {
				if string(entry) == plain {
					t.Errorf("%s has no %s", entry, c.key)
				}
				continue
			}
			if exactErr != nil || looseErr != nil || got.Name == "" {
				t.Fatalf("%q gives %v", entry, got)
			}
			var strict string
			_ = json.Unmarshal(exact[c.key], &strict) // such a client may find no name
			for _, name := range []string{c.loose, strict} {
				if want, _ := newTarget(c.kind, name); name != "" && got != want {
					t.Errorf("%q is judged as %v, and read as %q", entry, got, name)
				}
			}
		}
	})
}
