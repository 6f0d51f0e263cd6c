package yamlfile

import (
	"errors"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

const (
	cureEncoding    = "the file is not UTF-8 text; save it as UTF-8"
	cureColonSpace  = `a space is missing after the colon; write "key: value"`
	cureDashSpace   = `a space is missing after the dash; write "- item"`
	cureCurlyQuotes = `curly quotes do not quote in YAML; retype them as straight ones (")`
	cureOddSpace    = "there is a no-break or invisible space here, as in text from a web page; delete it or retype it as a plain space"

	// What web pages and word processors put in place of quotes and spaces.
	curlyQuotes = "“”„‘’‚"
	oddSpaces   = "\u00a0\u2007\u200b\u202f\u3000\ufeff"
)

var (
	keyWithoutSpace  = regexp.MustCompile(`^[ -]*[a-z_]+:[^\s]`)
	dashWithoutSpace = regexp.MustCompile(`^ *-[^\s-]`)
	oddSpaceAsSyntax = regexp.MustCompile(`(^[ -]*|[:,\]}"'] *)[` + oddSpaces + `]`)
	curlyQuotedValue = regexp.MustCompile(`[-:,\[] *[` + curlyQuotes + `]`)
	startsWithKey    = regexp.MustCompile(`^[ -]*[^\s:]+:\s`)
)

// explainSyntax turns the parser's account of an error into the likely slip and
// its cure.
func explainSyntax(text string, err error) fault {
	e, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return fault{startOfFile, "the file is not valid YAML"}
	}
	if e.Stage == yaml.ReaderStage {
		return explainBytes(text, e)
	}
	at := position{e.Mark.Line, e.Mark.Column}
	opened := position{e.ContextMark.Line, e.ContextMark.Column}
	says := func(words string) bool { return strings.Contains(e.ContextMsg+": "+e.Message, words) }
	if says("could not find expected ':'") {
		at = opened // the parser gives up only on the next line
	}
	line := lineOf(text, at.line)
	before, after := splitAtColumn(line, at.column)

	switch {
	case says("max depth"):
		return fault{at, tooDeep}
	case says("tab character"), strings.HasPrefix(after, "\t"):
		return fault{at, "YAML does not allow a tab as indentation; use spaces"}
	case says("scanning an alias"):
		return fault{opened, cureQuote("*")}
	case says("unknown anchor"):
		return fault{at, cureQuote("*") + ", or, if it is an alias, define its &anchor further up"}
	case says("scanning an anchor"):
		return fault{opened, cureQuote("&")}
	case says(" a tag"), says("tag handle"), says("YAML tag"):
		return fault{at, cureQuote("!")}
	case strings.HasPrefix(after, "```"):
		return fault{at, "this line is a Markdown code fence, not YAML; delete it"}
	case says("cannot start any token"):
		return fault{at, cureQuote("@, ` or %")}
	case says("escape"), says("hexadecimal"):
		return fault{at, "a backslash inside double quotes starts an escape; use single quotes, or double the backslash"}
	case says("scanning a quoted scalar"):
		return fault{opened, "the quote that opens here is never closed"}
	case strings.HasSuffix(before, "$") && strings.HasPrefix(after, "{"):
		return fault{position{at.line, at.column - 1}, `inside [ ] or { }, a variable needs quotes: "${NAME}"`}
	}
	// "- tickets:read" lacks no space, so that slip needs the parser's word too.
	if f, ok := slipInLine(line, at.line); ok && (f.message != cureColonSpace || says("expected ':'")) {
		return f
	}
	switch {
	case says("mapping values are not allowed") && startsWithKey.MatchString(before):
		return fault{at, `a value that contains ": " or ends in ":" needs quotes around it`}
	case says("mapping values are not allowed"), says("expected <document start>"):
		// The line above was read as a value, where its author meant a key.
		if f, ok := slipInLine(contentAbove(text, at.line)); ok {
			return f
		}
		return fault{at, "a key cannot start here; line it up with the keys beside it, and check the colon of the key above"}
	case says("could not find expected ':'"):
		return fault{at, `this line has no key; write "key: value" or "- item"`}
	case says("expected ',' or ']'"):
		return fault{opened, `the list that opens here lacks a comma or its closing "]", or has an item that needs quotes`}
	case says("expected ',' or '}'"):
		return fault{opened, `the "{" here lacks a comma or its closing "}", or has a value that needs quotes`}
	case says("expected key"), says("expected '-'"):
		return fault{at, "this does not fit the lines above; check its indentation and its quotes"}
	}
	// The messages that quote the file are all handled above.
	return fault{at, "invalid YAML: " + e.Message}
}

func cureQuote(first string) string {
	return "a value that starts with " + first + " needs quotes around it"
}

// slipInLine looks for the slips that the parser notices only by their effects.
func slipInLine(line string, number int) (fault, bool) {
	for _, slip := range []struct {
		pattern *regexp.Regexp
		cure    string
	}{
		{oddSpaceAsSyntax, cureOddSpace},
		{curlyQuotedValue, cureCurlyQuotes},
		{dashWithoutSpace, cureDashSpace},
		{keyWithoutSpace, cureColonSpace},
	} {
		if match := slip.pattern.FindStringIndex(line); match != nil {
			return fault{position{number, utf8.RuneCountInString(line[:match[1]])}, slip.cure}, true
		}
	}
	return fault{}, false
}

// explainBytes explains a byte that is not text, which the parser knows only by
// its offset.
func explainBytes(text string, e *yaml.LoadError) fault {
	at := positionAfter(text[:min(e.Mark.Index, len(text))])
	if strings.Contains(e.Message, "control characters") {
		return fault{at, "a control character is not allowed; delete it, and save the file as UTF-8"}
	}
	return fault{at, cureEncoding}
}

func positionAfter(text string) position {
	lastLine := text[strings.LastIndexByte(text, '\n')+1:]
	return position{strings.Count(text, "\n") + 1, utf8.RuneCountInString(lastLine) + 1}
}

func lineOf(text string, number int) string {
	for line := range strings.Lines(text) {
		if number--; number == 0 {
			return line
		}
	}
	return ""
}

// contentAbove returns the last line before the given one that is neither blank
// nor a comment, and its number.
func contentAbove(text string, below int) (content string, number int) {
	current := 0
	for line := range strings.Lines(text) {
		if current++; current >= below {
			break
		}
		if trimmed := strings.TrimSpace(line); trimmed != "" && trimmed[0] != '#' {
			content, number = line, current
		}
	}
	return content, number
}

func splitAtColumn(line string, column int) (before, after string) {
	for i := range line {
		if column--; column == 0 {
			return line[:i], line[i:]
		}
	}
	return line, ""
}
