package scim

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A path is an attribute or a part of one, such as emails[type eq "work"].value.
type path struct {
	schema    string // empty for the core schema
	attribute string
	// where and is choose among the values of a list.
	where, is string
	sub       string
}

// A comparison is one term of a filter.
type comparison struct {
	path
	value string
}

const (
	namePattern    = `([A-Za-z$][\w-]*)`
	literalPattern = `("(?:[^"\\]|\\.)*"|true|false)`
	pathPattern    = `(?:(urn:[\w:.-]+):)?` + namePattern + `(?:\[ *` + namePattern + ` +eq +` + literalPattern + ` *\])?(?:\.` + namePattern + `)?`

	longestFilter = 4096
)

var (
	wholePath = regexp.MustCompile(`(?i)^ *` + pathPattern + ` *$`)
	nextTerm  = regexp.MustCompile(`(?i)^ *` + pathPattern + `(?: +eq +` + literalPattern + `)?( +and +| *$)`)
)

func newPath(parts []string) path {
	p := path{parts[1], parts[2], parts[3], scalar(jsontext.Value(parts[4])), parts[5]}
	if strings.EqualFold(p.schema, userSchema) || strings.EqualFold(p.schema, groupSchema) {
		p.schema = ""
	}
	return p
}

func parsePath(text string) (path, error) {
	if strings.EqualFold(text, enterpriseSchema) {
		return path{attribute: text}, nil
	}
	if len(text) <= longestFilter {
		if parts := wholePath.FindStringSubmatch(text); parts != nil {
			return newPath(parts), nil
		}
	}
	return path{}, badRequest("invalidPath", fmt.Sprintf(`the path %.100q is not like name.givenName or emails[type eq "work"].value`, text))
}

var errFilter = badRequest("invalidFilter", `a filter can only join comparisons such as userName eq "x" with and, in at most 4096 bytes`)

// parseFilter reads the filters that identity providers send. It returns nil for none.
func parseFilter(text string) (filter []comparison, err error) {
	if len(text) > longestFilter {
		return nil, errFilter
	}
	for more := text != ""; more; {
		parts := nextTerm.FindStringSubmatch(text)
		if parts == nil {
			return nil, errFilter
		}
		c := comparison{newPath(parts), scalar(jsontext.Value(parts[6]))}
		if parts[6] == "" {
			if c.where == "" || c.sub != "" {
				return nil, errFilter
			}
			c.value, c.sub, c.where, c.is = c.is, c.where, "", "" // members[value eq "x"] is members.value eq "x"
		}
		filter, text, more = append(filter, c), text[len(parts[0]):], strings.TrimSpace(parts[7]) != ""
	}
	return filter, nil
}

// names reports whether the path is in that core attribute.
func (p path) names(attribute string) bool {
	return p.schema == "" && strings.EqualFold(p.attribute, attribute)
}

// scalar returns a JSON string's text, or a number or boolean as it is spelt.
func scalar(v jsontext.Value) (text string) {
	switch v.Kind() {
	case '"':
		_ = json.Unmarshal(v, &text) // a bad escape leaves no text
	case '0', 't', 'f':
		text = string(v)
	}
	return text
}
