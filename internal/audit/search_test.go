package audit_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/emas/emas/internal/audit"
)

func writeFile(t *testing.T, text string) string {
	name := filepath.Join(t.TempDir(), "audit.jsonl")
	if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return name
}

func TestSearch(t *testing.T) {
	t.Parallel()
	day := func(n int) time.Time { return time.Date(2027, time.January, n, 0, 0, 0, 0, time.UTC) }
	line := func(n int, who, server string) string {
		return fmt.Sprintf(`{"time":%q,"ref":"%d","type":"token.issued","person":"usr_%s","email":"%[3]s@x","server":%q,"seq":%[2]d}`+"\n",
			day(n).Format(time.RFC3339), n, who, server)
	}
	var files []string
	for _, text := range []string{
		line(1, "dana", "wiki") + line(2, "sam", "wiki") + line(3, "dana", "tickets"),
		line(4, "sam", "tickets") + `{"time":"cut sh` + "\n{}\n" + line(5, "dana", "wiki"),
	} {
		files = append(files, writeFile(t, text))
	}
	for _, c := range []struct {
		filter audit.Filter
		limit  int
		want   string
	}{
		{audit.Filter{}, 9, "54321"},
		{audit.Filter{}, 1, "5"},
		{audit.Filter{}, 4, "5432"},
		{audit.Filter{Person: "usr_sam"}, 9, "42"},
		{audit.Filter{Person: "Dana@X", Server: "wiki"}, 9, "51"},
		{audit.Filter{Since: day(2), Until: day(4)}, 9, "32"},
	} {
		found, err := audit.Search(t.Context(), files, c.filter, "", c.limit)
		var got []string
		for _, e := range found.Events {
			got = append(got, e.Ref)
		}
		if err != nil || strings.Join(got, "") != c.want || found.Unread != 2 {
			t.Errorf("%+v: got %s with %d unread, %v", c, got, found.Unread, err)
		}
	}
}

func TestAnEmailCannotSearchAPipe(t *testing.T) {
	t.Parallel()
	if runtime.GOOS == "windows" {
		t.Skip("a pipe has no path")
	}
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	w.Close()
	_, err = audit.Search(t.Context(), []string{fmt.Sprintf("/dev/fd/%d", r.Fd())}, audit.Filter{Person: "dana@x"}, "", 1)
	if err == nil || !strings.Contains(err.Error(), "reads twice") {
		t.Errorf("got %v", err)
	}
}

// Each byte of the plan is an event: its second, whose it is, whether it has their email, and its file.
func FuzzSearchPagesThroughEveryMatchOnce(f *testing.F) {
	f.Add([]byte{7, 0, 3, 32 + 5, 32 + 1, 64 + 6}, uint8(1), false, "")            // out of order, in several files
	f.Add([]byte{2, 2, 32 + 2, 2, 64 + 2}, uint8(1), false, `{"time":"cut sh`)     // all at one time
	f.Add([]byte{1, 8 + 2, 8 + 16 + 3, 32 + 16 + 4, 64 + 5}, uint8(0), true, "{}") // most have only the id
	f.Add([]byte{1, 8 + 16}, uint8(9), true, "\xff")                               // none has the email
	f.Fuzz(func(t *testing.T, plan []byte, size uint8, byEmail bool, junk string) {
		plan = plan[:min(len(plan), 100)]
		texts, want := make([]string, 3), []string{}
		named := slices.ContainsFunc(plan, func(b byte) bool { return b&(8|16) == 16 })
		for i, b := range plan {
			ref, who, email := fmt.Sprintf("%d-%03d", 7-b&7, 999-i), []string{"dana", "sam"}[b>>3&1], ""
			if b&16 != 0 {
				email = who + "@x"
			}
			texts[b>>5%3] += fmt.Sprintf(`{"time":"2027-01-01T00:00:0%dZ","ref":%q,"type":"t","person":"usr_%s","email":%q}`+"\n", b&7, ref, who, email)
			if !byEmail || named && who == "dana" {
				want = append(want, ref)
			}
		}
		slices.Sort(want)
		first := writeFile(t, texts[0])
		files := []string{first, writeFile(t, "#"+strings.ReplaceAll(junk, "\n", "")+"\n"+texts[1]), writeFile(t, texts[2]), first}
		filter, limit := audit.Filter{}, int(size)+1
		if byEmail {
			filter.Person = "Dana@X"
		}
		for cursor, rest := "", want; ; {
			found, err := audit.Search(t.Context(), files, filter, cursor, limit)
			page := rest[:min(len(rest), limit)]
			if rest = rest[len(page):]; err != nil || !slices.Equal(refsOf(found.Events), page) || (found.Next == "") != (len(rest) == 0) {
				t.Fatalf("after %q: got %v and then %q, %v; want %v and then %v", cursor, refsOf(found.Events), found.Next, err, page, rest)
			}
			if found.Unread != 1 || found.NoID != (byEmail && !named) {
				t.Fatalf("got %+v", found)
			}
			if cursor = found.Next; cursor == "" {
				return
			}
		}
	})
}

func refsOf(events []*audit.Event) (refs []string) {
	for _, e := range events {
		refs = append(refs, e.Ref)
	}
	return refs
}
