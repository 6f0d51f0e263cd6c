package audit_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/emas/emas/internal/audit"
)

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
		files = append(files, filepath.Join(t.TempDir(), "audit.jsonl"))
		if err := os.WriteFile(files[len(files)-1], []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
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
		found, err := audit.Search(t.Context(), files, c.filter, c.limit)
		var got []string
		for _, e := range found.Events {
			got = append(got, e.Ref)
		}
		if err != nil || strings.Join(got, "") != c.want || found.Unread != 2 {
			t.Errorf("%+v: got %s with %d unread, %v", c, got, found.Unread, err)
		}
	}
}
