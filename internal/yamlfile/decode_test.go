package yamlfile_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/emas/emas/internal/problem"
	"github.com/emas/emas/internal/yamlfile"
)

var withEnv = yamlfile.Options{LookupEnv: func(name string) (string, bool) {
	value, ok := map[string]string{
		"HOST": "db", "YES": "yes", "EMPTY": "", "SECRET": "hunter2,x", "TRICKY": "x\nenabled: true # ${HOST}",
	}[name]
	return value, ok
}}

func wantDecoded(t *testing.T, yaml string, opts yamlfile.Options, want string) {
	t.Helper()
	got := sample(t, `name: "left over"`)
	if _, err := yamlfile.Decode("f.yaml", []byte(yaml), got, opts); err != nil {
		t.Fatal(err)
	}
	wantEqual(t, got, sample(t, want))
}

func refusal(t *testing.T, yaml string) string {
	t.Helper()
	_, err := yamlfile.Decode("f.yaml", []byte(yaml), newSample(), withEnv)
	if err == nil {
		t.Fatal("the file was accepted")
	}
	return err.Error()
}

var validFiles = []struct{ name, yaml, want string }{
	{"empty", "", ""},
	{"only comments", "# ${UNSET}\n", ""},
	{"only a marker", "---\n# nothing\n", ""},
	{"both markers", "---\nname: a\n...\n", `name: "a"`},
	{"text as typed", "scopes: [no, 007, 1e3, 2027-01-02, null, ~, 0x1F, 1.10, <<, '', !!str 5]",
		`scopes: ["no", "007", "1e3", "2027-01-02", "null", "~", "0x1F", "1.10", "<<", "", "5"]`},
	{"null as text", "name: null", `name: "null"`},
	{"unset", "name:\nenabled:\nttl: null\nchild: ~\nscopes:\nservers:\nlabels: {a: }", ""},
	{"empty message", "child: {}\nservers: [{}]", "child {} servers {}"},
	{"bools", "servers: [enabled: YES, enabled: On, enabled: tRue, enabled: No, enabled: off, enabled: FALSE]",
		"servers: [{enabled: true}, {enabled: true}, {enabled: true}, {}, {}, {}]"},
	{"numbers", "{int32: -7, uint32: 010, int64: '-9223372036854775808', uint64: 18446744073709551615}",
		"int32: -7 uint32: 10 int64: -9223372036854775808 uint64: 18446744073709551615"},
	{"durations", "waits: [0s, 90s, 1h30m, 30d, 1d12h, 250ms]",
		"waits: [{}, {seconds: 90}, {seconds: 5400}, {seconds: 2592000}, {seconds: 129600}, {nanos: 250000000}]"},
	{"lone items", "scopes: a b\nports: 80\nwaits: 1s", `scopes: "a b" ports: 80 waits {seconds: 1}`},
	{"map", "labels: {007: no}", `labels {key: "007" value: "no"}`},
	{"curly quotes within text", "name: “Quick”\u00a0search", `name: "“Quick”\u00a0search"`},
	{"aliases", "scopes: &s [&a x, y]\nchild: {scopes: *s, name: *a}", `scopes: ["x", "y"] child {scopes: ["x", "y"] name: "x"}`},
	{"own keys win a merge, then the earlier source",
		"servers:\n- &a {name: a, scopes: [x]}\n- &b {name: b, int32: 2}\n- {<<: [*a, *b], scopes: [y]}",
		`servers {name: "a" scopes: "x"} servers {name: "b" int32: 2} servers {name: "a" int32: 2 scopes: "y"}`},
	{"variables", "name: ${HOST}:${HOST}\nenabled: ${YES}\nscopes: ['${SECRET}']\nlabels: {'${HOST}': '${HOST}'}",
		`name: "db:db" enabled: true scopes: "hunter2,x" labels {key: "${HOST}" value: "db"}`},
	{"escaped variable", "name: $${HOST} $HOST $$", `name: "${HOST} $HOST $$"`},
	{"a variable is only text", "name: ${TRICKY}", `name: "x\nenabled: true # ${HOST}"`},
}

func TestDecode(t *testing.T) {
	for _, c := range validFiles {
		t.Run(c.name, func(t *testing.T) { wantDecoded(t, c.yaml, withEnv, c.want) })
	}
}

func TestVariablesAreOptIn(t *testing.T) {
	wantDecoded(t, "name: ${HOST} $${", yamlfile.Options{}, `name: "${HOST} $${"`)
}

// Each file has one fault. Where it holds hunter2, the error must not.
var faultyFiles = []struct{ yaml, at, want string }{
	{"servers:\n  - scopez: [a]", "2:5", `unknown key "scopez" in servers[0]; did you mean "scopes"?`},
	{"colour: red", "1:1", `unknown key "colour" in the file; the keys are name, enabled,`},
	{"hunter2/+=: x", "1:1", "unknown key in the file"},
	{"child: {name: a,hunter2}", "1:17", "a value with a comma needs quotes"},
	{"name: a\n\nname: hunter2", "3:1", `duplicate key "name", first set on line 1`},
	{"labels:\n  a: b\n  'a': c", "3:3", `duplicate key "a", first set on line 2`},
	{"name: a\n---\nname: b", "2:1", "a second YAML document"},
	{"name: a\n---\n", "2:1", "a second YAML document"},
	{"- name: a", "1:1", "the file must hold keys and values"},
	{"child: hunter2", "1:8", "child must hold keys and values"},
	{"servers:\n  name: a", "2:3", "servers must be a list"},
	{"name: [hunter2]", "1:7", "name must be a single value, not a list"},
	{"scopes:\n  - tickets: read", "2:5", "scopes[0] must be a single value; if it contains"},
	{"scopes:\n  - a\n  -\n", "3:4", "scopes[1] is empty"},
	{"scopes: a, hunter2", "1:9", "write [a, b] for several items"},
	{"enabled: hunter2", "1:10", "enabled must be true or false"},
	{"int32: 2147483648", "1:8", "from -2147483648 to 2147483647"},
	{"uint64: -1", "1:9", "from 0 to 18446744073709551615"},
	{"ttl: 900", "1:6", "ttl needs a unit; write it like 90s"},
	{"ttl: 0", "1:6", "needs a unit"},
	{"ttl: -5m", "1:6", "must be a length of time"},
	{"ttl: 1.5d", "1:6", "must be a length of time"},
	{"ttl: 106751d24h", "1:6", "292 years"},
	{"child: {<<: a}", "1:13", "write <<: *anchor"},
	{"{[a]: b}", "1:2", "a key must be a single word"},
	{"child: &a {child: *a}", "1:19", "inside the value that it refers to"},
	{"servers: [&a {nme: x}, *a, *a]", "1:15", `did you mean "name"?`},

	{"name: hunter2${UNSET}", "1:7", "name needs the environment variable UNSET, which is not set"},
	{"name: ${EMPTY}", "1:7", "EMPTY, which is empty"},
	{"name: ${HOST:-hunter2}", "1:7", "write ${NAME}"},
	{"int32: ${SECRET}", "1:8", "must be a whole number"},
	{"ttl: ${SECRET}", "1:6", "must be a length of time"},
	{"scopes: ${SECRET}", "1:9", "write [a, b]"},
	{"scopes: [${HOST}]", "1:10", `needs quotes: "${NAME}"`},

	{"child:\n\tname: a", "2:1", "tab as indentation; use spaces"},
	{"child:\n  name: a\n\tint32: 1", "3:1", "tab as indentation; use spaces"},
	{"scopes: [*]", "1:10", "starts with * needs quotes"},
	{"name: *hunter2", "1:7", "starts with * needs quotes"},
	{"name: @hunter2", "1:7", "starts with @"},
	{"name: &hunter2", "1:7", "starts with & needs quotes"},
	{"name: !hunter2", "1:7", "starts with ! needs quotes"},
	{"name: !hunter2!x", "1:7", "starts with ! needs quotes"},
	{"name:hunter2", "1:1", "space is missing after the colon"},
	{"name:hunter2\nint32: 1", "1:6", "space is missing after the colon"},
	{"int32: 1\nname:hunter2\nint64: 1", "2:6", "space is missing after the colon"},
	{"child: {name:hunter2}", "1:9", "space is missing after the colon"},
	{"scopes:\n  -a\n  -b", "2:3", "space is missing after the dash"},
	{"servers:\n  -name: a\n   int32: 1", "2:4", "space is missing after the dash"},
	{"name: note: hunter2", "1:11", `contains ": " or ends in ":" needs quotes`},
	{"name: “hunter2”", "1:7", "curly quotes"},
	{"name: “a: hunter2”", "1:7", "curly quotes"},
	{"name:\u00a0a\nint32: 1", "1:6", "no-break"},
	{"child:\n\u00a0\u00a0name: a", "2:1", "no-break"},
	{"scopes: [a,\u00a0b]", "1:12", "no-break"},
	{"child: {name:\u00a0a}", "1:9", "no-break"},
	{"name: \"hunter2\nint32: 1", "1:7", "never closed"},
	{`name: "C:\data"`, "1:10", "use single quotes"},
	{"scopes: [a\nname: b", "1:9", `closing "]"`},
	{"child:\n  name: a\n   int32: 1", "3:9", "line it up"},
	{"servers:\n  - name: a\n   int32: 1", "3:4", "check its indentation"},
	{"servers: [tickets:read]", "1:11", "servers[0] must hold keys and values, written \"key: value\"; the keys are name,"},
	{"labels: [a]", "1:9", "labels must hold keys and values"},
	{"scopes:\n    - a:read\n  - a:write", "3:3", "check its indentation"},
	{"name:\u00a0a # note\n\n# more\nint32: 1", "1:6", "no-break"},
	{"```yaml\nname: a\n```", "1:1", "Markdown code fence"},
	{"# no %TAG here\n%TAG !a! b\n---", "2:1", "delete this %TAG line"},
	{"# é\nname: é\xe9\n", "2:8", "save it as UTF-8"},
	{"name: a\x1b", "1:8", "control character"},
}

func TestFaults(t *testing.T) {
	for _, c := range faultyFiles {
		t.Run(c.yaml, func(t *testing.T) {
			got := refusal(t, c.yaml)
			if !strings.HasPrefix(got, "f.yaml:"+c.at+": ") || !strings.Contains(got, c.want) || strings.Contains(got, "\n") {
				t.Errorf("got %s\nwant one fault at %s that says: %s", got, c.at, c.want)
			}
			if strings.Contains(got, "hunter2") {
				t.Errorf("the error quotes a value: %s", got)
			}
		})
	}
}

func TestAllFaultsAtOnce(t *testing.T) {
	got := refusal(t, "enabled: maybe\nname: a\nname: b")
	want := "f.yaml:1:10: enabled must be true or false\n" + `f.yaml:3:1: duplicate key "name", first set on line 2; keep one`
	if got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
	lines := strings.Split(refusal(t, "servers:\n"+strings.Repeat("- nme: a\n", problem.Shown+5)), "\n")
	if len(lines) != problem.Shown+1 || lines[problem.Shown] != "and 5 more" {
		t.Errorf("got %q", lines)
	}
}

func TestLimits(t *testing.T) {
	// chain lists n anchored items, each of which refers to the one before.
	chain := func(n int, item string) string {
		var b strings.Builder
		b.WriteString("servers:\n- &a0 {name: x}\n")
		for i := range n {
			fmt.Fprintf(&b, "- &a%d %s\n", i+1, strings.ReplaceAll(item, "*", fmt.Sprint("*a", i)))
		}
		return b.String()
	}
	const bomb, deep = "aliases expand to more than the limit", "deeper than the limit of 64 levels"
	for _, c := range []struct{ name, yaml, want string }{
		{"alias bomb", chain(25, "{servers: [*, *, *, *]}"), bomb},
		{"merge bomb", chain(25, "{<<: [*, *, *, *]}"), bomb},
		{"long text aliased", "name: &a " + strings.Repeat("x", 100_000) + "\nscopes:\n" + strings.Repeat("- *a\n", 100), bomb},
		{"deep brackets", strings.Repeat("[", 100_000), deep},
		{"deep blocks", strings.Repeat("- ", 100_000), deep},
		{"deep aliases", chain(100, "{child: *}"), deep},
		{"large file", strings.Repeat("#", yamlfile.MaxSize+1), "f.yaml: the file is larger than the limit of 16 MiB"},
	} {
		t.Run(c.name, func(t *testing.T) {
			if got := refusal(t, c.yaml); !strings.Contains(got, c.want) {
				t.Errorf("got %s\nwant %s", got, c.want)
			}
		})
	}
}

func TestEveryItemMayAliasASharedList(t *testing.T) {
	yaml := "scopes: &all [" + strings.Repeat("some-client-name, ", 50) + "]\nservers:\n" +
		strings.Repeat("  - name: support-team-in-some-region\n    scopes: *all\n", 2000)
	if _, err := yamlfile.Decode("f.yaml", []byte(yaml), newSample(), yamlfile.Options{}); err != nil {
		t.Error(err)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "# équipe\nname: |\n  Zoë\n  東京\nscopes:\n  - 営業\n"
	utf16 := func(order unicode.Endianness) string {
		text, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(clean)
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	for name, yaml := range map[string]string{
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-8 BOM":        "\ufeff" + clean,
		"UTF-16LE":         utf16(unicode.LittleEndian),
		"UTF-16BE":         utf16(unicode.BigEndian),
		"trailing spaces":  strings.NewReplacer("scopes:", "scopes: \t", "営業", "営業  ").Replace(clean),
		"no final newline": strings.TrimSuffix(clean, "\n"),
	} {
		t.Run(name, func(t *testing.T) { wantDecoded(t, yaml, withEnv, `name: "Zoë\n東京\n" scopes: "営業"`) })
	}
}

func TestRead(t *testing.T) {
	path, got := filepath.Join(t.TempDir(), "f.yaml"), newSample()
	if _, err := yamlfile.Read(path, got, withEnv); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("missing file: got %v", err)
	}

	if err := os.WriteFile(path, []byte("name: ${HOST}"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := yamlfile.Read(path, got, withEnv); err != nil {
		t.Fatal(err)
	}
	wantEqual(t, got, sample(t, `name: "db"`))

	if err := os.Truncate(path, 2*yamlfile.MaxSize); err != nil {
		t.Fatal(err)
	}
	if _, err := yamlfile.Read(path, got, withEnv); err == nil || !strings.HasPrefix(err.Error(), path+": the file is larger") {
		t.Errorf("large file: got %v", err)
	}
}

func FuzzDecode(f *testing.F) {
	for _, c := range validFiles {
		f.Add([]byte(c.yaml), "servers[2].scopes[0]")
	}
	for _, c := range faultyFiles {
		f.Add([]byte(c.yaml), "child.name")
	}
	f.Fuzz(func(t *testing.T, data []byte, path string) {
		m := newSample()
		source, err := yamlfile.Decode("f.yaml", data, m, withEnv)
		if err == nil {
			if err := roundTrip(m); err != nil {
				t.Fatal(err)
			}
			err = source.Locate(problem.List{{Path: path, Message: "wrong"}})
		}
		if !strings.HasPrefix(err.Error(), "f.yaml:") || strings.HasPrefix(err.Error(), "f.yaml:0:") {
			t.Errorf("the error has no position: %v", err)
		}
	})
}
