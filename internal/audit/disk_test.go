package audit

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func FuzzLastLine(f *testing.F) {
	for _, text := range []string{"", "\n", "torn", "one\n", "one\ntwo\n", "one\ntwo\ntorn", "one\n\n", "one\r\n\x00\x00"} {
		f.Add(text)
	}
	path := filepath.Join(f.TempDir(), "audit.jsonl")
	f.Fuzz(func(t *testing.T, text string) {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		lines := strings.Split("\n"+text, "\n")
		want := lines[len(lines)-2:]
		if line, torn, err := lastLine(path); err != nil || string(line) != want[0] || string(torn) != want[1] {
			t.Errorf("got %q and %q, %v; want %q", line, torn, err, want)
		}
	})
}
