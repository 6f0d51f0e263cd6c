package hrevent

import (
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A value is any JSON. A number keeps its spelling, since ids can exceed a float.
type value struct {
	scalar string
	fields map[string]*value
	items  []*value
}

// UnmarshalJSONFrom implements [json.UnmarshalerFrom].
func (v *value) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	switch d.PeekKind() {
	case '{':
		return json.UnmarshalDecode(d, &v.fields)
	case '[':
		return json.UnmarshalDecode(d, &v.items)
	}
	token, err := d.ReadToken()
	if err == nil && token.Kind() != 'n' {
		v.scalar = token.String()
	}
	return err
}

// at follows a path such as data.email. It returns nil if there is nothing there.
func (v *value) at(path string) *value {
	if path == "" {
		return nil
	}
	for name := range strings.SplitSeq(path, ".") {
		if v == nil {
			return nil
		}
		v = v.fields[name]
	}
	return v
}

// text returns a scalar, also if it is wrapped as {"value": ...}.
func (v *value) text() string {
	switch {
	case v == nil:
		return ""
	case v.fields != nil:
		return v.fields["value"].text()
	}
	return strings.TrimSpace(v.scalar)
}

// list returns an array's items, or else the value alone.
func (v *value) list() []*value {
	if v != nil && v.items != nil {
		return v.items
	}
	return []*value{v}
}
