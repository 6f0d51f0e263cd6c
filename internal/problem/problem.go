// Package problem collects what is wrong with a document, by path, so that a
// validator can report everything at once without knowing about files.
package problem

import (
	"fmt"
	"iter"
	"strings"
)

// A Problem is one fault and its cure.
type Problem struct {
	Path    string // such as roles[2].access[0].server
	Message string
}

// A List is the problems of one document. The zero value is ready to use.
type List []Problem

// Add records a problem at path.
func (l *List) Add(path, message string) {
	*l = append(*l, Problem{Path: path, Message: message})
}

// Err returns the list as an error, or nil if it is empty.
func (l List) Err() error {
	if len(l) == 0 {
		return nil
	}
	return l
}

// Shown is how many problems an error spells out.
const Shown = 20

func (l List) Error() string {
	var lines []string
	for _, p := range l[:min(len(l), Shown)] {
		lines = append(lines, p.Path+": "+p.Message)
	}
	if len(l) > Shown {
		lines = append(lines, fmt.Sprintf("and %d more", len(l)-Shown))
	}
	return strings.Join(lines, "\n")
}

// At returns the path of element i of the list at path.
func At(path string, i int) string {
	return fmt.Sprintf("%s[%d]", path, i)
}

// Hint returns `did you mean "x"?` if a candidate is a likely spelling of word,
// and otherwise the fallback.
func Hint(word string, candidates iter.Seq[string], fallback string) string {
	const longest = 100 // comparing is quadratic in the length
	if len(word) > longest {
		return fallback
	}
	typed := []rune(strings.ToLower(word))
	best, bestDistance := "", max(2, len(typed)/3)+1
	for c := range candidates {
		if len(c) > longest {
			continue
		}
		d := distance(typed, []rune(strings.ToLower(c)))
		if d < bestDistance || d == bestDistance && c < best {
			best, bestDistance = c, d
		}
	}
	if best == "" {
		return fallback
	}
	return fmt.Sprintf("did you mean %q?", best)
}

// distance is the Levenshtein distance.
func distance(a, b []rune) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range a {
		diagonal := row[0]
		row[0] = i + 1
		for j := range b {
			replace := diagonal
			if a[i] != b[j] {
				replace++
			}
			diagonal, row[j+1] = row[j+1], min(replace, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
