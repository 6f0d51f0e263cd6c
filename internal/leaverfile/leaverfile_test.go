package leaverfile_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/emas/emas/internal/leaverfile"
	"github.com/emas/emas/internal/textfile"
)

func read(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "leavers.csv")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	text, err := textfile.Read(path, leaverfile.MaxSize)
	if err != nil {
		return err.Error()
	}
	table, err := leaverfile.Parse(text)
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(table.Rows, table.Unsure)
}

func TestRead(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("Email\tName\tLast day\r\nzoë@x\t\t2027-01-31\r\n")
	for text, want := range map[string]string{
		"email,employee_number,effective_at\ndana@x,1042,2027-01-31\n,1055,\n":                             "[{2 dana@x 1042  2027-01-31} {3  1055  }] []",
		"\ufeffLeavers, \"January\";;\r\n;;\r\nName;WORK E-MAIL;Employee #\r\n\r\nD, E; dana@x ;007\r\n;;": "[{5 dana@x 007  }] []",
		"sep=;\nEmail;Manager email\ndana@x;boss@x":                                                        "[{3 dana@x   }] []",
		"name,email\nZo\xeb,zoe@x":                    "[{2 zoe@x   }] []",
		"hr_id,email,Hire date\n31,dana@x,2020-01-01": "[{2 dana@x  31 }] [Hire date]",
		"email\ra@x\rb@x":                             "[{2 a@x   } {3 b@x   }] []",
		utf16:                                         "[{2 zoë@x   2027-01-31}] []",

		"dana@x\nsam@x":                         "no heading row",
		"":                                      "no heading row",
		"email,end date,last day\na@x,,":        `"end date" and "last day" mean the same`,
		"email,name\na@x,A\n,B\nBob,2":          "row 3: has neither an email nor an employee number\nrow 4: \"Bob\" is not one plain email",
		"email\nzo\xeb@x":                       "row 2: is not in UTF-8",
		"email,date\na@x,3 M\xe4rz":             "row 2: is not in UTF-8",
		"name,employee number\nA,1\nTotal:,1":   "row 3: is a total",
		"employee number\nN/A":                  "is not an employee number",
		"employee number\n1.04E+3":              "has been formatted",
		"email,date\na@x,Jan 31, 2027":          "row 2: has more cells",
		"email,name\na@x,\"A\nb@x,B":            "line 2",
		"email\n" + strings.Repeat(" ", 16<<20): "limit of 16 MiB",
	} {
		if got := read(t, text); !strings.Contains(got, want) {
			t.Errorf("%.100q gave %s, want %s", text, got, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("\ufefftitle\nemail;employee number;date\r\n\"a@x\";1;2027-01-31\n;;\n")
	f.Fuzz(func(t *testing.T, text string) {
		table, err := leaverfile.Parse([]byte(text))
		for i := 0; err == nil && i < len(table.Rows); i++ {
			if row := table.Rows[i]; row.Email+row.EmployeeNumber == "" || row.Line < 2 {
				t.Errorf("got the row %+v", row)
			}
		}
	})
}
