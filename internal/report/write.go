package report

import (
	_ "embed"
	"encoding/csv"
	"html/template"
	"io"
	"regexp"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/emas/emas/internal/contract"
	"github.com/emas/emas/internal/finding"
	"github.com/emas/emas/internal/look"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

//go:embed report.html
var pageSource string

var page = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("report").Funcs(template.FuncMap{
		"label": finding.Label, "date": date, "reveal": contract.Reveal, "totals": totals, "look": look.Inline,
		// The odd parts are the commands that a fix quotes.
		"parts": func(fix string) []string { return strings.Split(fix, "`") },
		"odd":   func(i int) bool { return i%2 == 1 },
	}).Parse(pageSource))
})

func date(t *timestamppb.Timestamp) string {
	if t == nil {
		return ""
	}
	return t.AsTime().Format(time.DateOnly)
}

type total struct {
	Status  string
	Answers int
}

func totals(r *adminv1.GetReportResponse) (all []total) {
	counts := map[string]int{}
	for _, s := range r.Servers {
		for _, a := range s.Answers {
			counts[a.Status]++
		}
	}
	for _, status := range finding.Statuses {
		all = append(all, total{status, counts[status]})
	}
	return all
}

// HTML writes one page that loads and runs nothing.
func HTML(w io.Writer, r *adminv1.GetReportResponse) error { return page().Execute(w, r) }

// CSV writes one row for each finding.
func CSV(w io.Writer, r *adminv1.GetReportResponse) error {
	rows := [][]string{{"server", "resource", "question", "topic", "status", "detail", "fix", "date"}}
	for _, s := range r.Servers {
		for _, a := range s.Answers {
			for _, f := range a.Findings {
				row := []string{s.Name, s.Resource, a.Question, f.Topic, f.Status, f.Detail, f.Fix, date(f.Time)}
				for i := range row {
					row[i] = inert(row[i])
				}
				rows = append(rows, row)
			}
		}
	}
	return csv.NewWriter(w).WriteAll(rows)
}

// Where the list separator is a semicolon, a spreadsheet starts a cell after one, or after a line break.
var formula = regexp.MustCompile(`(^|[;\n])([\s"]*[=+\-@＝＋－＠])`)

// inert keeps a spreadsheet from running a cell as a formula.
func inert(cell string) string {
	return formula.ReplaceAllString(contract.Reveal(cell), "${1}'${2}")
}
