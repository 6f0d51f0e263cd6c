// Package leaverfile reads a table of people as a spreadsheet saves it.
package leaverfile

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/emas/emas/internal/problem"
)

// MaxSize is the most bytes that a file may have.
const MaxSize = 16 << 20

// A Row is one person. Date is as it was written.
type Row struct {
	Line                              int
	Email, EmployeeNumber, HRID, Date string
}

// A Table is the rows of a file.
type Table struct {
	Rows []Row
	// Unsure are the headings that were not understood, but may be those of the exit date.
	Unsure  []string
	HasDate bool
}

type column int

const (
	other column = iota
	email
	number
	hrID
	date
)

// Headings are compared by their letters alone, in lower case.
var headings = map[column]*regexp.Regexp{
	email:  regexp.MustCompile(`^(work|business|company|employee|primary)?(e?mail)(address)?$`),
	number: regexp.MustCompile(`^(employee|emp|staff|personnel|worker)(number|no|num|nr|id|#)$`),
	hrID:   regexp.MustCompile(`^hrid$`),
	date:   regexp.MustCompile(`^(effective(at)?|last(working)?day|(effective|termination|exit|end|leave|leaving|lastworking)?date)$`),
}

var dateLike = regexp.MustCompile(`date|day|effective|until|terminat|exit|leav`)

func letters(heading string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || r == '#' {
			return unicode.ToLower(r)
		}
		return -1
	}, heading)
}

func columnOf(heading string) column {
	for c, pattern := range headings {
		if pattern.MatchString(letters(heading)) {
			return c
		}
	}
	return other
}

// Parse returns the rows below the heading row, or an error that names each faulty one.
func Parse(text []byte) (*Table, error) {
	text = bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n")) // Excel for Mac ends lines with CR
	var best *sheet
	for _, separator := range ",;\t|" {
		if s := findHeadings(text, separator); s != nil && (best == nil || len(s.headings) > len(best.headings)) {
			best = s
		}
	}
	if best == nil {
		return nil, errors.New("there is no heading row with an email or employee_number column; add one, and save the file as CSV in UTF-8")
	}
	return best.read()
}

// A sheet is a file that has been read as far as its heading row.
type sheet struct {
	*csv.Reader
	headings []string
}

func findHeadings(text []byte, separator rune) *sheet {
	const longestTitle = 50 // rows
	r := csv.NewReader(bytes.NewReader(text))
	r.Comma, r.FieldsPerRecord, r.TrimLeadingSpace = separator, -1, separator != '\t'
	for range longestTitle {
		cells, _ := r.Read() // a title need not be well formed
		if slices.ContainsFunc(cells, func(cell string) bool { return columnOf(cell) == email || columnOf(cell) == number }) {
			return &sheet{r, cells}
		}
	}
	return nil
}

func (s *sheet) read() (*Table, error) {
	table, at := &Table{}, map[column]int{}
	for i, heading := range s.headings {
		c := columnOf(heading)
		if earlier, twice := at[c]; twice && c != other {
			return nil, fmt.Errorf("the columns %q and %q mean the same; remove one", s.headings[earlier], heading)
		}
		if at[c] = i; c == other && dateLike.MatchString(letters(heading)) {
			table.Unsure = append(table.Unsure, heading)
		}
	}
	// A bare "Date" beside another date column may be the day of the report.
	i, dated := at[date]
	table.HasDate = dated && (len(table.Unsure) == 0 || letters(s.headings[i]) != "date")
	var problems problem.List
	for {
		cells, err := s.Read()
		if errors.Is(err, io.EOF) {
			return table, problems.Err()
		} else if err != nil {
			return nil, err
		}
		if blank(cells) {
			continue
		}
		cell := func(c column) string {
			if i, ok := at[c]; ok && i < len(cells) {
				return strings.TrimSpace(cells[i])
			}
			return ""
		}
		line, _ := s.FieldPos(0)
		row := Row{line, cell(email), cell(number), cell(hrID), cell(date)}
		if fault := cmp.Or(s.shapeFault(cells), row.fault()); fault != "" {
			problems.Add(fmt.Sprintf("row %d", line), fault)
		}
		table.Rows = append(table.Rows, row)
	}
}

var totalLabel = regexp.MustCompile(`^((grand|sub)?total|sum|count)s?$`)

func (s *sheet) shapeFault(cells []string) string {
	switch {
	case !blank(cells[min(len(cells), len(s.headings)):]):
		return "has more cells than there are headings; put quotes round a value that has the separator in it"
	case totalLabel.MatchString(letters(cmp.Or(cells...))): // whose sum could be someone's employee number
		return "is a total, not a person; remove it"
	}
	return ""
}

func blank(cells []string) bool { return strings.TrimSpace(strings.Join(cells, "")) == "" }

var (
	emailPattern = regexp.MustCompile(`^[^\s@<>,;:"]+@[^\s@<>,;:"]+$`)
	// What a spreadsheet makes of a number: 1042.0, 1,042, 1.04E+3, ="1042" and '1042.
	mangledNumber = regexp.MustCompile(`^([='].*|\d+([.,' \x{a0}\x{202f}]\d+)+([eE][+-]?\d+)?)$`)
)

func (r Row) fault() string {
	switch {
	case r.Email+r.EmployeeNumber == "":
		return "has neither an email nor an employee number"
	case strings.ContainsRune(r.Email+r.EmployeeNumber+r.HRID+r.Date, unicode.ReplacementChar):
		return "is not in UTF-8; save the file as CSV UTF-8"
	case r.Email != "" && !emailPattern.MatchString(r.Email):
		return fmt.Sprintf("%.100q is not one plain email address", r.Email)
	case r.EmployeeNumber != "" && !strings.ContainsAny(r.EmployeeNumber, "0123456789"):
		return fmt.Sprintf("%.100q is not an employee number; leave the cell empty if there is none", r.EmployeeNumber)
	case mangledNumber.MatchString(r.EmployeeNumber):
		return fmt.Sprintf("the employee number %.100q has been formatted as a number or a formula; write it plainly", r.EmployeeNumber)
	}
	return ""
}
