package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

const (
	// A list of scalars stays on its key's line if that fits in lineWidth.
	lineWidth = 100
	// YAML wants a "? " before a key of 1,024 characters or more.
	longestBareKey = 1000
)

// Encode writes m as YAML, in the order that the schema declares its fields and
// without those that are unset. Decode with no LookupEnv gives m back.
func Encode(m proto.Message) ([]byte, error) {
	var e encoder
	if err := e.message(m.ProtoReflect(), "", ""); err != nil {
		return nil, err
	}
	return e.out.Bytes(), nil
}

type encoder struct {
	out bytes.Buffer
}

// message starts its first line with lead, which may hold a list's dash, and
// the others with indent.
func (e *encoder) message(m protoreflect.Message, lead, indent string) error {
	fields := m.Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		if !m.Has(field) {
			continue
		}
		if err := e.field(m.Get(field), field, lead+string(field.Name())+":", indent+"  "); err != nil {
			return err
		}
		lead = indent
	}
	return nil
}

// field writes key, which is the start of a line, and the value that follows it.
func (e *encoder) field(value protoreflect.Value, field protoreflect.FieldDescriptor, key, indent string) error {
	var err error
	switch {
	case field.IsMap():
		err = e.stringMap(value.Map(), field, key, indent)
	case isNested(field) && field.IsList():
		return e.messageList(value.List(), key, indent)
	case isNested(field) && isEmpty(value.Message()):
		e.line(key, " {}")
	case isNested(field):
		e.line(key)
		return e.message(value.Message(), indent, indent)
	case field.IsList():
		err = e.scalarList(value.List(), field, key, indent)
	default:
		var text string
		text, err = formatScalar(value, field)
		e.line(key, " ", text)
	}
	if err != nil {
		return fmt.Errorf("%s %w", field.FullName(), err)
	}
	return nil
}

func (e *encoder) messageList(list protoreflect.List, key, indent string) error {
	e.line(key)
	for i := range list.Len() {
		item := list.Get(i).Message()
		if isEmpty(item) {
			e.line(indent, "- {}")
		} else if err := e.message(item, indent+"- ", indent+"  "); err != nil {
			return err
		}
	}
	return nil
}

func (e *encoder) scalarList(list protoreflect.List, field protoreflect.FieldDescriptor, key, indent string) error {
	texts := make([]string, list.Len())
	for i := range texts {
		var err error
		if texts[i], err = formatScalar(list.Get(i), field); err != nil {
			return err
		}
	}
	if flow := key + " [" + strings.Join(texts, ", ") + "]"; utf8.RuneCountInString(flow) <= lineWidth {
		e.line(flow)
		return nil
	}
	e.line(key)
	for _, text := range texts {
		e.line(indent, "- ", text)
	}
	return nil
}

func (e *encoder) stringMap(m protoreflect.Map, field protoreflect.FieldDescriptor, key, indent string) error {
	if !isStringMap(field) {
		return errUnsupported
	}
	values := map[string]string{}
	for name, value := range m.Range {
		values[name.String()] = value.String()
	}
	e.line(key)
	for _, name := range slices.Sorted(maps.Keys(values)) {
		left, err := formatString(name)
		if err != nil {
			return err
		}
		right, err := formatString(values[name])
		if err != nil {
			return err
		}
		if len(left) > longestBareKey {
			e.line(indent, "? ", left)
			left = ""
		}
		e.line(indent, left, ": ", right)
	}
	return nil
}

func (e *encoder) line(parts ...string) {
	for _, part := range parts {
		e.out.WriteString(part)
	}
	e.out.WriteByte('\n')
}

func isEmpty(m protoreflect.Message) bool {
	for range m.Range {
		return false
	}
	return true
}

// plainText is safe without quotes both in a block and inside [ ]. It leaves out
// whatever starts like a number, so that other YAML tools also read a string.
var plainText = regexp.MustCompile(`^[\pL_/]([: ]?[\pL\pM\pN_/.@*+=()'-])*$`)

func formatString(s string) (string, error) {
	if !utf8.ValidString(s) {
		return "", errors.New("is not valid UTF-8")
	}
	word := strings.ToLower(s)
	if _, isBool := bools[word]; !isBool && word != "null" && plainText.MatchString(s) {
		return s, nil
	}
	// Each escape that Go writes for valid UTF-8 means the same in YAML.
	return strconv.Quote(s), nil
}
