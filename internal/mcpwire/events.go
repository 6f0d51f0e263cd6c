package mcpwire

import "bytes"

// An eventEditor edits the data of each server-sent event. It ends every line
// with \n and drops unknown fields, so that no client can find data in the
// stream where the editor found none.
type eventEditor struct {
	data    jsonEditor
	line    lineKind
	field   []byte // the start of the line, until its colon
	afterCR bool
}

type lineKind int

const (
	undecided lineKind = iota
	dataLine
	keptLine
	droppedLine
)

// longestField is more than any known field's name with a byte order mark.
const longestField = 16

func (e *eventEditor) Append(out, in []byte) ([]byte, error) {
	for len(in) > 0 {
		if e.afterCR {
			in, e.afterCR = bytes.TrimPrefix(in, []byte("\n")), false
		}
		end := bytes.IndexAny(in, "\r\n")
		if end < 0 {
			return e.appendText(out, in)
		}
		var err error
		if out, err = e.appendText(out, in[:end]); err != nil {
			return out, err
		}
		out = e.endLine(out)
		in, e.afterCR = in[end+1:], in[end] == '\r'
	}
	return out, nil
}

// appendText takes a part of a line.
func (e *eventEditor) appendText(out, text []byte) ([]byte, error) {
	if e.line == undecided {
		name, value, found := bytes.Cut(text, []byte(":"))
		e.field = append(e.field, name[:min(len(name), longestField-len(e.field))]...)
		if !found {
			return out, nil
		}
		field := bytes.TrimPrefix(e.field, []byte("\ufeff"))
		if e.line, text = kindOf(field), value; e.line != droppedLine {
			out = append(append(out, field...), ':')
		}
	}
	switch e.line {
	case dataLine:
		return e.data.Append(out, text)
	case keptLine:
		return append(out, text...), nil
	}
	return out, nil
}

func kindOf(field []byte) lineKind {
	switch string(field) {
	case "data":
		return dataLine
	case "", "event", "id", "retry":
		return keptLine
	}
	return droppedLine
}

func (e *eventEditor) endLine(out []byte) []byte {
	blank := e.line == undecided && len(e.field) == 0
	if blank {
		e.data = jsonEditor{edit: e.data.edit, text: e.data.text[:0]}
	}
	if blank || e.line == dataLine || e.line == keptLine {
		out = append(out, '\n')
	}
	e.line, e.field = undecided, e.field[:0]
	return out
}
