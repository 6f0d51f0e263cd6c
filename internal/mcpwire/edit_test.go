package mcpwire_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/emas/emas/internal/mcpwire"
)

// mark puts each value that the editor stops at between angle brackets.
func mark(_ mcpwire.Member, value jsontext.Value) jsontext.Value {
	return slices.Concat([]byte("<"), value, []byte(">"))
}

func edit(events bool, reply string, step int) (string, error) {
	editor := mcpwire.NewEditor(events, mark)
	var out []byte
	for chunk := range slices.Chunk([]byte(reply), step) {
		var err error
		if out, err = editor.Append(out, chunk); err != nil {
			return "", err
		}
	}
	return string(out), nil
}

func wantEdit(t *testing.T, events bool, reply, want string) {
	t.Helper()
	for step := 1; step <= len(reply); step++ {
		if got, err := edit(events, reply, step); got != want {
			t.Fatalf("in steps of %d:\n got %q, %v\nwant %q", step, got, err, want)
		}
	}
}

func TestEditorStopsAtItsMembersOnly(t *testing.T) {
	for _, want := range []string{
		`{"result":{"tools":<[{"name":"a,]}\"\\","tools":[]}]>,"cacheScope":<"public">},"id":1}`,
		`{"RESULT":{"t\u006Fols":<[]>,"resource_templates":<[]>,"prompts":<null>,"Resources":<[[]]>}}`,
		`[{"method":<"a">},{"params":{"method":"b","tools":[]},"method":<"c">}]`,
		`{"result":{"inputRequests":{"a":{"params":{"method":"x"},"method":<"b">}},"other":{"a":{"method":"y"}}}}`,
		`{"result":{"structuredContent":{"tools":[1]},"content":[{"text":"\"method\":"}]}}`,
		`{"` + strings.Repeat("long", 50) + `":{"tools":[]}}`,
		`Bad Request: no such thing}`,
	} {
		wantEdit(t, false, strings.NewReplacer("<", "", ">", "").Replace(want), want)
	}
}

func TestEditorFollowsEvents(t *testing.T) {
	for reply, want := range map[string]string{
		": ping\n\nevent: message\nid: 1\nretry: 5\ndata: {\"method\":1}\n\n": ": ping\n\nevent: message\nid: 1\nretry: 5\ndata: {\"method\":<1>}\n\n",
		"data:{\"method\":[\r\nid:1\r\ndata:2]}\r\n\r\n":                      "data:{\"method\":\nid:1\ndata:<[2]>}\n\n",
		":a\rdata:{\"method\":1}\r\r":                                         ":a\ndata:{\"method\":<1>}\n\n",
		"\ufeffdata:{\"method\":1}\n\n":                                       "data:{\"method\":<1>}\n\n",
		"data:{{\"\n\ndata:{\"method\":1}\n\n":                                "data:{{\"\n\ndata:{\"method\":<1>}\n\n",
		" data:{\"method\":1}\nDATA:{\"method\":1}\n\n":                       "\n",
	} {
		wantEdit(t, true, reply, want)
	}
}

func TestEditorHoldsBackNothingElse(t *testing.T) {
	editor := mcpwire.NewEditor(true, mark)
	for _, part := range []string{`data: {"result":{"content":[{"text":"`, strings.Repeat("x", 1<<20), `"}`} {
		if out, err := editor.Append(nil, []byte(part)); !bytes.Equal(out, []byte(part)) {
			t.Fatalf("%d of %d bytes came out: %v", len(out), len(part), err)
		}
	}
}

func TestEditorRefusesWhatItCannotFollow(t *testing.T) {
	for want, reply := range map[string]string{
		"UTF-8":  "{\x00\"\x00",
		"16 MiB": `{"result":{"tools":["` + strings.Repeat("x", mcpwire.MaxSize),
	} {
		if _, err := edit(false, reply, 1<<20); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
