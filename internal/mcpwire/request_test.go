package mcpwire_test

import (
	stdjson "encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/emas/emas/internal/mcpwire"
)

func call(params string) string {
	return `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{` + params + `}}`
}

func nested(depth int) string {
	const envelope = 2
	return call(`"name":"a","arguments":` + strings.Repeat("[", depth-envelope) + strings.Repeat("]", depth-envelope))
}

var wellFormed = map[string]mcpwire.Request{
	call(`"arguments":{"Name":"x","name":"y"},"n\u0061me":"\u0061"`): {ID: []byte("1"), Method: "tools/call", Name: "a"},
	nested(mcpwire.MaxDepth): {ID: []byte("1"), Method: "tools/call", Name: "a"},
	`{"params":{"name":"a","uri":"b:c"},"method":"resources/read", "id" : "x","jsonrpc":"2.0"} `: {ID: []byte(`"x"`), Method: "resources/read", Name: "b:c"},
	`{"jsonrpc":"2.0","method":"notifications/initialized","params":null}`:                       {Method: "notifications/initialized"},
	`{"jsonrpc":"2.0","id":1,"result":{"method":"x"}}`:                                           {ID: []byte("1")},
	`{"jsonrpc":"2.0","method":"completion/complete","params":{"ref":{"type":"ref/prompt","name":"a"}}}`: {
		Method: "completion/complete", RefType: "ref/prompt", Name: "a",
	},
	`{"jsonrpc":"2.0","method":"subscriptions/listen","params":{"notifications":{"resourceSubscriptions":["a:1","a:2"]},"_meta": {"traceparent":"t"}}}`: {
		Method: "subscriptions/listen", Subscriptions: []string{"a:1", "a:2"}, Meta: []byte(`{"traceparent":"t"}`), Traceparent: "t",
	},
}

// malformed has a word of each fault's message.
var malformed = map[string]string{
	``:                                                         "not valid JSON",
	call(`"name":"a"`)[1:]:                                     "must be an object",
	call(`"name":"a",`):                                        "not valid JSON",
	call("\"name\":\"\xff\""):                                  "UTF-8",
	"\ufeff" + call(``):                                        "not valid JSON",
	call(``) + call(``):                                        "goes on",
	" [" + call(``) + "]":                                      "batches",
	nested(mcpwire.MaxDepth + 1):                               "128 levels",
	call(`"name":"a","n\u0061me":"b"`):                         "twice",
	call(`"arguments":{"x":1,"x":2}`):                          "twice",
	call(`"name":"a","NAME":"b"`):                              "exactly",
	call(`"name\u0000":"b"`):                                   "exactly",
	call(`"urı":"b"`):                                          "exactly",
	call(`"meta":{}`):                                          "exactly",
	call(`"name":["a"]`):                                       "must be a string",
	call(`"ref":{"Type":"x"}`):                                 "exactly",
	`{"jsonrpc":"2.0","Method":"ping"}`:                        "exactly",
	`{"jsonrpc":"2.0","paramſ":{}}`:                            "exactly",
	`{"jsonrpc":"2.0","__proto__":{}}`:                         "not a member",
	`{"jsonrpc":"2.0","id":{}}`:                                "id must be",
	`{"jsonrpc":"2.0","params":["a"]}`:                         "must be an object",
	`{"jsonrpc":"2.0","id":1}`:                                 "JSON-RPC 2.0",
	`{"jsonrpc":"2.0","method":""}`:                            "JSON-RPC 2.0",
	`{"jsonrpc":"1.0","method":"ping"}`:                        "JSON-RPC 2.0",
	`{"jsonrpc":"2.0","method":"a","error":1}`:                 "JSON-RPC 2.0",
	call(`"notifications":{"resource_subscriptions":["a:1"]}`): "exactly",
	call(`"notifications":{"resourceSubscriptions":"a:1"}`):    "must be an array",
}

func TestParse(t *testing.T) {
	for body, want := range wellFormed {
		got, fault := mcpwire.Parse([]byte(body))
		if diff := cmp.Diff(want, got); fault != nil || diff != "" {
			t.Errorf("%s: %v\n%s", body, fault, diff)
		}
	}
	for body, want := range malformed {
		if _, fault := mcpwire.Parse([]byte(body)); fault == nil || !strings.Contains(fault.Message, want) {
			t.Errorf("%s: got %v, want %q", body, fault, want)
		}
	}
}

// FuzzParse checks that a forgiving parser, which ignores case and keeps the
// last of two keys, finds the same operation in whatever is accepted.
func FuzzParse(f *testing.F) {
	for body := range wellFormed {
		f.Add(body)
	}
	for body := range malformed {
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, body string) {
		got, fault := mcpwire.Parse([]byte(body))
		if got.ID != nil && !got.ID.IsValid() || got.Meta != nil && !got.Meta.IsValid() {
			t.Fatalf("the id %q or the _meta %q is not JSON", got.ID, got.Meta)
		}
		if fault != nil {
			return
		}
		var other struct {
			Method string
			Params struct {
				Name, URI     string
				Notifications struct{ ResourceSubscriptions []string }
			}
		}
		if err := stdjson.Unmarshal([]byte(body), &other); err != nil {
			t.Fatal(err)
		}
		if other.Method != got.Method || !slices.Equal(other.Params.Notifications.ResourceSubscriptions, got.Subscriptions) ||
			got.Method == "tools/call" && other.Params.Name != got.Name || got.Method == "resources/read" && other.Params.URI != got.Name {
			t.Fatalf("got %+v, and the other parser %+v", got, other)
		}
	})
}

func TestCheckHeaders(t *testing.T) {
	older := mcpwire.Request{ID: []byte("1"), Method: "tools/call", Name: "héllo"}
	current := older
	current.Version = mcpwire.Revision
	const name = "=?base64?aMOpbGxv?="
	for _, c := range []struct {
		request               mcpwire.Request
		version, method, name string // commas separate repeated headers
		fault                 string
	}{
		{current, mcpwire.Revision, "tools/call", name, ""},
		{older, "", "", "", ""},
		{mcpwire.Request{Method: "notifications/cancelled"}, mcpwire.Revision, "", "", ""},
		{current, "", "tools/call", name, mcpwire.VersionHeader},
		{current, "2025-11-25", "tools/call", name, mcpwire.VersionHeader},
		{current, mcpwire.Revision, "", name, mcpwire.MethodHeader},
		{current, mcpwire.Revision, "Tools/Call", name, mcpwire.MethodHeader},
		{current, mcpwire.Revision, "tools/call", "", mcpwire.NameHeader},
		{current, mcpwire.Revision, "tools/call", "héllo", mcpwire.NameHeader},
		{current, mcpwire.Revision, "tools/call", "=?base64?!?=", mcpwire.NameHeader},
		{current, mcpwire.Revision, "tools/call", name + ",other", "repeated"},
		{older, "2025-11-25", "ping", "", mcpwire.MethodHeader},
		{older, "", "", "other", mcpwire.NameHeader},
	} {
		split := func(s string) []string { return strings.FieldsFunc(s, func(r rune) bool { return r == ',' }) }
		h := http.Header{mcpwire.VersionHeader: split(c.version), mcpwire.MethodHeader: split(c.method), mcpwire.NameHeader: split(c.name)}
		fault := c.request.CheckHeaders(h)
		if (fault == nil) != (c.fault == "") || fault != nil && (fault.Code != mcpwire.CodeHeaderMismatch || !strings.Contains(fault.Message, c.fault)) {
			t.Errorf("%v: got %v, want %q", h, fault, c.fault)
		}
	}
}

func TestHeaderValuesRoundTrip(t *testing.T) {
	for text, plain := range map[string]bool{"": true, "a b": true, " a": false, "a\r\nb": false, "世界": false, "=?base64?YQ==?=": false} {
		value := mcpwire.EncodeValue(text)
		if back, ok := mcpwire.DecodeValue(value); !ok || back != text || (value == text) != plain {
			t.Errorf("%q became %q and then %q", text, value, back)
		}
	}
}
