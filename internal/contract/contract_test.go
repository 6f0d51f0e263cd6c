package contract_test

import (
	"maps"
	"strings"
	"testing"

	"github.com/emas/emas/internal/contract"
	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/yamlfile"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

func file(tools string) string {
	return `{"resource":"https://mcp.example/a","tools":[` + tools + `]}`
}

func parse(t *testing.T, tools string) *contract.Contract {
	t.Helper()
	c, err := contract.Parse(file(tools))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func FuzzFileKeepsTheDigests(f *testing.F) {
	f.Add(`{"name":"a","description":"x\u200b\udb40\udc41 p\u0430y\\\u202e\n","x-new":[1e2,9007199254740993,{}]}`)
	f.Fuzz(func(t *testing.T, tool string) {
		c, err := contract.Parse(file(tool))
		if err != nil {
			return
		}
		again, err := contract.Parse(c.File())
		if err != nil || !maps.Equal(again.Digests(), c.Digests()) || again.File() != c.File() {
			t.Fatalf("%s did not come back: %v", c.File(), err)
		}
		if raw, err := contract.Digest([]byte(tool)); err == nil && raw != c.Tools[0].Digest {
			t.Fatal("the guard would find another digest")
		}
	})
}

func TestDiffRevealsWhatAReaderWouldMiss(t *testing.T) {
	before := parse(t, `{"name":"a","description":"pay"},{"name":"gone"},{"name":"same"}`)
	after := parse(t, `{"name":"same"},{"name":"new"},{"name":"a","description":"p\u0430y\u200b\u202e\u00a0\u3164\ufe0f\u240a\udb40\udc41\u001b é да"}`)
	var diffs strings.Builder
	for _, c := range contract.Diff(before, after) {
		diffs.WriteString(c.Kind + " " + c.Tool + "\n" + c.Diff)
	}
	got := diffs.String()
	for _, want := range []string{
		"changed a\n@@", "removed gone\n", "added new\n", `-  "description": "pay",`,
		`+  "description": "p\u0430y\u200b\u202e\u00a0\u3164\ufe0f\u240a\udb40\udc41\u001b é да",`,
	} {
		if !strings.Contains(got, want) || strings.Contains(got, "same") {
			t.Errorf("want %s, and no unchanged tool, in:\n%s", want, got)
		}
	}
}

func TestParseRefuses(t *testing.T) {
	for text, want := range map[string]string{
		file(`{"name":"a"},{"name":"a"}`): "two tools",
		file(`{"name":"a","Name":"b"}`):   "one name",
		file(`7`):                         "one name",
		file(`{"name":"a","x":` + strings.Repeat("[", 64) + strings.Repeat("]", 64) + `}`): "64 levels",
		strings.Repeat(" ", contract.MaxSize+1):                                            "8 MiB",
		`{"resource":"x"}`:                                                                 "needs a resource and tools",
		parse(t, "").View("support", nil).File():                                           "one role's view",
	} {
		if _, err := contract.Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s: got %v, want %q", text, err, want)
		}
	}
}

func TestDraftGrantsNothingOnAServersWord(t *testing.T) {
	draft := parse(t, `{"name":"get","annotations":{"readOnlyHint":true}},{"name":"*"},{"name":"x\nroles: [] # \udb40\udc41"}`).Draft("a")
	doc := &policyv1.Policy{}
	if _, err := yamlfile.Decode("draft", []byte(draft), doc, yamlfile.Options{}); err != nil {
		t.Fatal(err, draft)
	}
	scopes := doc.Servers[0].Scopes
	err := policy.Check(doc, policy.Deployment{})
	if err != nil || len(scopes[0].Tools) > 0 || scopes[1].Baseline || strings.Join(scopes[1].Tools, "|") != "get|x\nroles: [] # \U000e0041" ||
		!strings.Contains(draft, `"get" # the server says`) {
		t.Errorf("%v in:\n%s", err, draft)
	}
}
