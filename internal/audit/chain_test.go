package audit

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/emas/emas/internal/token"
)

var quiet = slog.New(slog.DiscardHandler)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newKey(t testing.TB) (func() *token.Signer, token.Keys) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	signer, err := token.NewSigner(private)
	must(t, err)
	return func() *token.Signer { return signer }, token.Keys{signer.Public().KeyID: signer.Public()}
}

func writeEvents(f *file, n int) {
	for i := range n {
		f.write(&Event{Type: "token.issued", Person: fmt.Sprint("usr_", i), Reason: `"},"seq":1,` + "\n\xff" + checkpointStart})
	}
}

// sample has checkpoints on lines 1, 7 and 13.
func sample(signer func() *token.Signer) []string {
	var out bytes.Buffer
	f := newFile(&out, quiet)
	f.start(signer)
	writeEvents(f, 5)
	f.locked(func() { f.checkpoint(periodic) })
	writeEvents(f, 5)
	_ = f.close()
	return slices.Collect(strings.Lines(out.String()))
}

func verify(t testing.TB, keys token.Keys, text string) Report {
	v := Verifier{Keys: keys}
	must(t, v.Read("f", strings.NewReader(text)))
	return v.Finish()
}

// rechain does what someone who can write the file, but has no key, can do.
func rechain(lines []string) []string {
	var out bytes.Buffer
	last := origin
	for _, line := range lines {
		start := out.Len()
		out.WriteString(line[:strings.LastIndex(line, seqField)] + "}")
		last.extend(&out, start)
	}
	return []string{out.String()}
}

func TestVerifyNamesTheLine(t *testing.T) {
	t.Parallel()
	signer, keys := newKey(t)
	stranger, _ := newKey(t)
	replace := func(l []string, i int, old, with string) []string {
		l[i] = strings.Replace(l[i], old, with, 1)
		return l
	}
	for _, c := range []struct {
		name   string
		tamper func([]string) []string
		faults int
		want   string
	}{
		{"intact", func(l []string) []string { return l }, 0, ""},
		{"edited", func(l []string) []string { return replace(l, 3, "usr_2", "usr_9") }, 1, "f:4 the line has been edited"},
		{"removed", func(l []string) []string { return slices.Delete(l, 3, 5) }, 1, "f:4 lines are missing before this one: seq 4 to 5"},
		{"start removed", func(l []string) []string { return l[6:] }, 1, "f:1 lines are missing"},
		{"swapped", func(l []string) []string { l[3], l[4] = l[4], l[3]; return l }, 1, "f:5 the line is out of order"},
		{"repeated", func(l []string) []string { return slices.Insert(l, 3, l[2]) }, 1, "f:4 the line is out of order or repeated"},
		{"inserted", func(l []string) []string { return slices.Insert(l, 3, "{}\n") }, 1, "f:4 the line is cut short, or"},
		{"truncated", func(l []string) []string { return append(l[:9], l[9][:40]) }, 1, "f:10 the line is cut short"},
		{"edited and rehashed", func(l []string) []string { return rechain(replace(l, 8, "usr_1", "usr_9")) }, 1, "f:13 the checkpoint signed other lines: those since f:7"},
		{"removed and rehashed", func(l []string) []string { return rechain(slices.Delete(l, 8, 9)) }, 1, "f:12 the checkpoint signed other lines"},
		{"checkpoint redated", func(l []string) []string { return rechain(replace(l, 12, `"time":"2`, `"time":"1`)) }, 1, "f:13 the checkpoint is forged"},
		{"another key", func([]string) []string { return sample(stranger) }, 4, "f:1 the checkpoint is forged"},
		{"no checkpoints", func(l []string) []string { return rechain(l[1:6]) }, 1, "f:5 there is no good checkpoint"},
		{"emptied", func([]string) []string { return nil }, 1, "f:0 there is no good checkpoint"},
	} {
		faults := verify(t, keys, strings.Join(c.tamper(sample(signer)), "")).Faults
		if len(faults) != c.faults || c.faults > 0 && !strings.HasPrefix(faults[0].String()+" "+faults[0].Text, c.want) {
			t.Errorf("%s: got %#v, want %d, from %q", c.name, faults, c.faults, c.want)
		}
	}
	if r := verify(t, keys, strings.Join(sample(signer)[:10], "")); len(r.Faults) > 0 || r.Unsigned != 3 {
		t.Errorf("with the end cut off: %+v", r)
	}
	if r := verify(t, keys, strings.Join(slices.Concat(sample(signer), sample(signer)), "")); len(r.Faults) > 0 || len(r.Notes) != 1 {
		t.Errorf("two runs on standard output: %+v", r)
	}
}

func verifyFiles(t *testing.T, keys token.Keys, files []string) (Report, string) {
	var all []byte
	for _, name := range files {
		text, err := os.ReadFile(name)
		must(t, err)
		all = append(all, text...)
	}
	return verify(t, keys, string(all)), string(all)
}

func TestTheChainCrossesRotationsAndRestarts(t *testing.T) {
	t.Parallel()
	signer, keys := newKey(t)
	path := filepath.Join(t.TempDir(), "audit.jsonl")
	for range 3 {
		f := newFile(nil, quiet)
		must(t, f.resume(&disk{path: path, keep: 3, limit: flushSize}))
		f.start(signer)
		writeEvents(f, 1000)
		must(t, f.close())
	}
	files, err := Files(path)
	must(t, err)
	r, text := verifyFiles(t, keys, files)
	if len(files) != 4 || len(r.Faults) > 0 || r.Unsigned > 0 || len(r.Notes) != 1 || !strings.Contains(text, "audit.file_deleted") {
		t.Errorf("%d files: %+v", len(files), r)
	}
	if r, _ := verifyFiles(t, keys, slices.Delete(files, 1, 2)); len(r.Faults) != 1 || !strings.Contains(r.Faults[0].Text, "missing") {
		t.Errorf("without a file from the middle: %+v", r)
	}
}

func TestACrashIsNotedAndNothingIsLost(t *testing.T) {
	t.Parallel()
	signer, keys := newKey(t)
	path := filepath.Join(t.TempDir(), "audit.jsonl")
	must(t, os.WriteFile(path, []byte(strings.Join(sample(signer)[:9], "")+`{"time":"half a li`), 0o600))
	log, err := Open(nil, time.Hour, path, 0, quiet)
	must(t, err)
	log.SignWith(signer)
	must(t, log.Close())
	r, text := verifyFiles(t, keys, []string{path})
	if len(r.Faults) > 0 || len(r.Notes) != 1 || !strings.Contains(r.Notes[0].Text, "stopped cleanly") || !strings.Contains(text, "half a li") {
		t.Errorf("%+v in %s", r, text)
	}
}

func TestAFakeStopGetsNoForgerySigned(t *testing.T) {
	t.Parallel()
	signer, keys := newKey(t)
	path := filepath.Join(t.TempDir(), "audit.jsonl")
	fake := `{"reason":"` + stopped + `","type":"` + checkpointEvent + `"` + seqField
	must(t, os.WriteFile(path, []byte(rechain(append(sample(signer)[1:4], fake))[0]), 0o600))
	log, err := Open(nil, time.Hour, path, 0, quiet)
	must(t, err)
	log.SignWith(signer)
	must(t, log.Close())
	if r, _ := verifyFiles(t, keys, []string{path}); len(r.Faults) != 1 || !strings.Contains(r.Faults[0].Text, "nothing vouches") {
		t.Errorf("%+v", r)
	}
}

type fillingDisk struct {
	bytes.Buffer
	full bool
}

func (d *fillingDisk) Write(p []byte) (int, error) {
	if d.full {
		return 0, syscall.ENOSPC
	}
	return d.Buffer.Write(p)
}

func TestLinesThatDoNotFitGoToTheLog(t *testing.T) {
	t.Parallel()
	signer, keys := newKey(t)
	var out fillingDisk
	var logged bytes.Buffer
	f := newFile(&out, slog.New(slog.NewTextHandler(&logged, nil)))
	f.start(signer)
	out.full = true
	writeEvents(f, 2)
	f.locked(func() { f.flush(); out.full = false })
	must(t, f.close())
	r := verify(t, keys, out.String())
	if len(r.Faults) != 1 || !strings.HasSuffix(r.Faults[0].Text, "seq 2 to 3") ||
		!strings.Contains(out.String(), "seq 2 to 3 could not be written") || !strings.Contains(logged.String(), "usr_1") {
		t.Errorf("%+v\nfile: %s\nlog: %s", r, &out, &logged)
	}
}

func TestEventsAreSoonSignedAndAnIdleFileDoesNotGrow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		signer, keys := newKey(t)
		var out bytes.Buffer
		f := newFile(&out, quiet)
		f.start(signer)
		for range 2 {
			writeEvents(f, 1)
			time.Sleep(time.Hour)
		}
		f.locked(func() {
			if r := verify(t, keys, out.String()); r.Lines != 5 || r.Unsigned != 0 || len(r.Faults) > 0 {
				t.Errorf("%+v", r)
			}
		})
	})
}

// FuzzVerify holds that no other text passes as signed to its end.
func FuzzVerify(f *testing.F) {
	signer, keys := newKey(f)
	lines := sample(signer)
	f.Add(uint8(3), lines[4])
	f.Add(uint8(0), `{,"seq":1,"chain":""}`)
	f.Fuzz(func(t *testing.T, at uint8, line string) {
		changed, i := slices.Clone(lines), int(at)%(len(lines)-1)
		changed[i] = line
		if r := verify(t, keys, strings.Join(changed, "")); len(r.Faults) == 0 && strings.TrimSpace(line) != strings.TrimSpace(lines[i]) {
			t.Errorf("line %d passed as %q", i+1, line)
		}
	})
}

func BenchmarkChain(b *testing.B) {
	line, last := []byte(`{"reason":"`+strings.Repeat("x", 400)+`"}`), origin
	var out bytes.Buffer
	for b.Loop() {
		out.Write(line)
		last.extend(&out, 0)
		_, _ = out.WriteTo(io.Discard)
	}
}
