package contract

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/aymanbagabas/go-udiff"

	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

// Diff returns the tools that differ, by name.
func Diff(from, to *Contract) []*adminv1.ToolChange {
	texts := map[string][2]string{}
	for _, t := range from.Tools {
		texts[t.Name] = [2]string{t.Text + "\n"}
	}
	for _, t := range to.Tools {
		texts[t.Name] = [2]string{texts[t.Name][0], t.Text + "\n"}
	}
	var changes []*adminv1.ToolChange
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		before, after, kind := texts[name][0], texts[name][1], "changed"
		switch {
		case before == after:
			continue
		case before == "":
			kind = "added"
		case after == "":
			kind = "removed"
		}
		diff := strings.TrimPrefix(udiff.Unified("", "", before, after), "--- \n+++ \n")
		changes = append(changes, &adminv1.ToolChange{Tool: name, Kind: kind, Diff: diff})
	}
	return changes
}

// Reveal writes as JSON escapes the characters that a model reads and a person
// would miss, or take for others. JSON keeps its meaning.
func Reveal(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return !isPlain(r) }) {
		return text
	}
	var out strings.Builder
	runes := []rune(text)
	isASCIILetter := func(i int) bool {
		return i >= 0 && i < len(runes) && runes[i] <= unicode.MaxASCII && unicode.IsLetter(runes[i])
	}
	for i, r := range runes {
		if isPlain(r) || !isHidden(r) && (!unicode.In(r, unicode.Cyrillic, unicode.Greek) || !isASCIILetter(i-1) && !isASCIILetter(i+1)) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

func isPlain(r rune) bool { return r == '\n' || ' ' <= r && r <= '~' }

func isHidden(r rune) bool {
	const brailleBlank, firstControlPicture, lastControlPicture = 0x2800, 0x2400, 0x243f
	return !unicode.IsPrint(r) || unicode.In(r, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector) ||
		r == brailleBlank || firstControlPicture <= r && r <= lastControlPicture
}
