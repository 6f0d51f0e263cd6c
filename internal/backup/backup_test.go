package backup_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"errors"
	"io"
	"log/slog"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/internal/backup"
	"github.com/emas/emas/internal/keys"
	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/registry"
	"github.com/emas/emas/internal/store"
	"github.com/emas/emas/internal/store/boltstore"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

var quiet = slog.New(slog.DiscardHandler)

var noMending = backup.Mender{Picks: func(string) (string, bool) { return "", false }}

const numbers store.Table[int] = "number"

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func refused(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func newMaster(t testing.TB) *keys.Master {
	master, err := keys.ParseMaster(base64.StdEncoding.EncodeToString(keys.NewSecret()))
	must(t, err)
	return master
}

func newStore(t testing.TB, records int) (*store.Store, *audit.Log) {
	driver, err := boltstore.Open(filepath.Join(t.TempDir(), "emas.db"))
	must(t, err)
	t.Cleanup(func() { driver.Close() })
	db := &store.Store{Driver: driver}
	must(t, db.Update(t.Context(), func(tx *store.Tx) error {
		for n := range records {
			must(t, numbers.Put(tx, strconv.Itoa(n), &n, time.Time{}))
		}
		return nil
	}))
	return db, audit.New(db, time.Hour, io.Discard, quiet)
}

func newBackup(t testing.TB, master *keys.Master, records int) []byte {
	db, log := newStore(t, records)
	reg, err := registry.Open(t.Context(), db, log, master, policy.Deployment{}, quiet)
	must(t, err)
	var file bytes.Buffer
	must(t, backup.Write(t.Context(), &file, db, reg, "https://auth.example"))
	return file.Bytes()
}

func unzip(t testing.TB, file []byte) string {
	zipped, err := gzip.NewReader(bytes.NewReader(file))
	must(t, err)
	text, err := io.ReadAll(zipped)
	must(t, err)
	return string(text)
}

func zip(t testing.TB, text string) *bytes.Reader {
	var file bytes.Buffer
	zipped := gzip.NewWriter(&file)
	_, err := io.WriteString(zipped, text)
	must(t, err)
	must(t, zipped.Close())
	return bytes.NewReader(file.Bytes())
}

func TestOnlyAWholeAndGenuineBackupOpens(t *testing.T) {
	t.Parallel()
	master := newMaster(t)
	file := newBackup(t, master, 3)
	for n := len(file) - 1; n >= 0; n -= 1 + (len(file)-n)/20 {
		if _, err := backup.Inspect(bytes.NewReader(file[:n])); err == nil {
			t.Fatalf("%d of %d bytes passed as whole", n, len(file))
		}
	}
	text := unzip(t, file)
	lines := strings.SplitAfter(text, "\n")
	for want, altered := range map[string]string{
		"cut short":    strings.Join(lines[:len(lines)-2], ""),
		"damaged":      text + lines[1],
		"been altered": strings.Replace(text, lines[1], "", 1),
		"newer emas":   strings.Replace(text, `"emas_backup":1`, `"emas_backup":2`, 1),
		"not a file":   "{}\n",
	} {
		_, err := backup.Open(zip(t, altered), master)
		refused(t, err, want)
	}
	// The MAC does not cover its own line, so that line may carry nothing else.
	for _, l := range lines[1 : len(lines)-2] {
		_, err := backup.Open(zip(t, strings.Replace(text, `{"mac":`, strings.TrimSuffix(l, "}\n")+`,"mac":`, 1)), master)
		refused(t, err, "damaged")
	}
	_, err := backup.Open(bytes.NewReader(file), newMaster(t))
	refused(t, err, "master key is not the one")
	_, err = backup.Open(bytes.NewReader(file), newMaster(t).WithNext(master))
	must(t, err)
}

func TestAnInterruptedRestoreIsNotServedAndCanBeRepeated(t *testing.T) {
	t.Parallel()
	master := newMaster(t)
	open := func(file []byte) *backup.Backup {
		b, err := backup.Open(bytes.NewReader(file), master)
		must(t, err)
		return b
	}
	file := newBackup(t, master, 2500)
	used, _ := newStore(t, 1)
	refused(t, open(file).Begin(t.Context(), used), "already has data")

	db, log := newStore(t, 0)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	b := open(file)
	must(t, b.Begin(ctx, db))
	refused(t, b.Restore(ctx, db, log, noMending, func(int) { interrupt() }), "canceled")
	_, err := registry.Open(t.Context(), db, log, master, policy.Deployment{}, quiet)
	refused(t, err, "did not finish")
	refused(t, open(newBackup(t, master, 1)).Begin(t.Context(), db), "same file")

	b = open(file)
	must(t, b.Begin(t.Context(), db))
	must(t, b.Restore(t.Context(), db, log, noMending, func(int) {}))
	_, err = registry.Open(t.Context(), db, log, master, policy.Deployment{}, quiet)
	must(t, err)
	for n := range 2500 {
		if got, err := numbers.Get(db.View(t.Context()), strconv.Itoa(n)); err != nil || *got != n {
			t.Fatalf("record %d: %v", n, err)
		}
	}
	refused(t, open(file).Begin(t.Context(), db), "already has data")
}

// A lateDump lets something happen just before its moment.
type lateDump struct {
	store.Driver
	first func()
}

func (d lateDump) Dump(ctx context.Context, each func(store.Item) error) error {
	d.first()
	return d.Driver.Dump(ctx, each)
}

func TestPolicyAndKeysAreOfTheSameMomentAsTheRest(t *testing.T) {
	t.Parallel()
	ctx, master := t.Context(), newMaster(t)
	db, log := newStore(t, 0)
	reg, err := registry.Open(ctx, db, log, master, policy.Deployment{}, quiet)
	must(t, err)
	var file bytes.Buffer
	must(t, backup.Write(ctx, &file, &store.Store{Driver: lateDump{db.Driver, func() {
		_, err := reg.ApplyPolicy(ctx, audit.Event{}, policy.Admin{BreakGlass: true}, &policyv1.Policy{Roles: []*policyv1.Role{{Name: "late"}}}, nil)
		must(t, errors.Join(err, reg.WithdrawKeys(ctx, audit.Event{}, true)))
	}}}, reg, "https://auth.example"))

	b, err := backup.Open(bytes.NewReader(file.Bytes()), master)
	must(t, err)
	db, log = newStore(t, 0)
	must(t, errors.Join(b.Begin(ctx, db), b.Restore(ctx, db, log, noMending, func(int) {})))
	reg, err = registry.Open(ctx, db, log, master, policy.Deployment{}, quiet)
	if must(t, err); len(reg.Cached().Policy.Doc.Roles) != 1 {
		t.Errorf("the policy is %v", reg.Cached().Policy.Doc)
	}
}

func FuzzOpen(f *testing.F) {
	master := newMaster(f)
	text := unzip(f, newBackup(f, master, 2))
	f.Add(uint16(0), "")
	f.Add(uint16(20), `"registry":"e30=",`)
	f.Fuzz(func(t *testing.T, at uint16, insert string) {
		i := int(at) % strings.LastIndex(text, `{"mac"`)
		_, err := backup.Open(zip(t, text[:i]+insert+text[i:]), master)
		if insert == "" && err != nil || err == nil && strings.TrimSpace(insert) != "" {
			t.Errorf("with %q at %d: %v", insert, i, err)
		}
	})
}
