package yamlfile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/emas/emas/internal/problem"
)

const (
	topLevel    = "the file"
	wantMapping = ` must hold keys and values, written "key: value"`
)

// A decoder fills a message from a tree that checkTree has passed. It carries
// on after a fault, so that one run reports them all.
type decoder struct {
	lookupEnv func(string) (string, bool)
	faults    *report
}

func (d *decoder) message(n *yaml.Node, m protoreflect.Message, path string) {
	mapping, fields := resolve(n), m.Descriptor().Fields()
	if mapping.Kind != yaml.MappingNode {
		d.notAMessage(n, fields, path)
		return
	}
	for _, e := range entries(mapping) {
		field := fields.ByName(protoreflect.Name(e.key.Value))
		switch {
		case field == nil:
			d.unknownKey(mapping, e, fields, path)
		case path == "":
			d.field(e.value, m, field, e.key.Value)
		default:
			d.field(e.value, m, field, path+"."+e.key.Value)
		}
	}
}

func (d *decoder) field(n *yaml.Node, m protoreflect.Message, field protoreflect.FieldDescriptor, path string) {
	switch {
	case isUnset(resolve(n), field):
	case field.IsMap():
		d.stringMap(n, m.Mutable(field).Map(), field, path)
	case field.IsList():
		d.list(n, m.Mutable(field).List(), field, path)
	case isNested(field):
		d.message(n, m.Mutable(field).Message(), path)
	default:
		if value, ok := d.scalar(n, field, path); ok {
			m.Set(field, value)
		}
	}
}

// isUnset reports whether n gives the field no value. To a string field, null
// and ~ are text like any other.
func isUnset(n *yaml.Node, field protoreflect.FieldDescriptor) bool {
	if field.Kind() == protoreflect.StringKind {
		return isBlank(n)
	}
	return isNull(n)
}

func (d *decoder) list(n *yaml.Node, list protoreflect.List, field protoreflect.FieldDescriptor, path string) {
	switch kind := resolve(n).Kind; {
	case kind == yaml.ScalarNode && !isNested(field):
		d.loneItem(n, list, field, path)
		return
	case kind != yaml.SequenceNode:
		d.faults.add(n, path+` must be a list; start each item with "- "`)
		return
	}
	for i, item := range resolve(n).Content {
		path := problem.At(path, i)
		switch {
		case isBlank(resolve(item)):
			d.faults.add(item, path+" is empty; fill it in or remove its dash")
		case isNested(field):
			d.message(item, list.AppendMutable().Message(), path)
		default:
			if value, ok := d.scalar(item, field, path); ok {
				list.Append(value)
			}
		}
	}
}

// loneItem reads a scalar as a list of one, unless it looks like several.
func (d *decoder) loneItem(n *yaml.Node, list protoreflect.List, field protoreflect.FieldDescriptor, path string) {
	text, ok := d.text(n, path)
	switch scalar := resolve(n); {
	case !ok, text == "":
	case strings.Contains(text, ","):
		d.faults.add(n, path+` is a list; write [a, b] for several items, or ["a, b"] for one with a comma`)
	case isPlain(scalar) && dashWithoutSpace.MatchString(scalar.Value):
		d.faults.add(n, cureDashSpace)
	default:
		if value, ok := d.convert(n, text, field, path); ok {
			list.Append(value)
		}
	}
}

func (d *decoder) stringMap(n *yaml.Node, m protoreflect.Map, field protoreflect.FieldDescriptor, path string) {
	if !isStringMap(field) {
		d.faults.add(n, path+" "+errUnsupported.Error())
		return
	}
	if resolve(n).Kind != yaml.MappingNode {
		d.faults.add(n, path+wantMapping)
		return
	}
	path = "each value of " + path
	for _, e := range entries(resolve(n)) {
		if isBlank(resolve(e.value)) {
			continue
		}
		if text, ok := d.text(e.value, path); ok {
			m.Set(protoreflect.ValueOfString(e.key.Value).MapKey(), protoreflect.ValueOfString(text))
		}
	}
}

func (d *decoder) scalar(n *yaml.Node, field protoreflect.FieldDescriptor, path string) (protoreflect.Value, bool) {
	text, ok := d.text(n, path)
	if !ok {
		return protoreflect.Value{}, false
	}
	return d.convert(n, text, field, path)
}

func (d *decoder) convert(n *yaml.Node, text string, field protoreflect.FieldDescriptor, path string) (protoreflect.Value, bool) {
	value, err := parseScalar(text, field)
	if err != nil {
		d.faults.add(n, path+" "+err.Error())
	}
	return value, err == nil
}

// text returns a scalar's text with its variables replaced.
func (d *decoder) text(n *yaml.Node, path string) (string, bool) {
	scalar := resolve(n)
	switch {
	case scalar.Kind == yaml.SequenceNode:
		d.faults.add(n, path+" must be a single value, not a list")
		return "", false
	case scalar.Kind == yaml.MappingNode:
		d.faults.add(n, path+` must be a single value; if it contains ": " or braces, put quotes around it`)
		return "", false
	case d.lookupEnv == nil:
		return scalar.Value, true
	}
	text, err := expandEnv(scalar.Value, d.lookupEnv)
	if err != nil {
		d.faults.add(scalar, path+" "+err.Error())
	}
	return text, err == nil
}

// notAMessage reports a scalar or a list where a message's keys should be.
func (d *decoder) notAMessage(n *yaml.Node, fields protoreflect.FieldDescriptors, path string) {
	text := resolve(n).Value
	key, _, _ := strings.Cut(text, ":")
	// "name:x" lacks a space, but "tickets:read" is a value in the wrong place.
	if slip, ok := slipInLine(text, n.Line); ok && (slip.message != cureColonSpace || fields.ByName(protoreflect.Name(key)) != nil) {
		d.faults.add(n, slip.message)
		return
	}
	d.faults.add(n, cmp.Or(path, topLevel)+wantMapping+"; "+listKeys(fields))
}

func (d *decoder) unknownKey(mapping *yaml.Node, e entry, fields protoreflect.FieldDescriptors, path string) {
	if d.faults.full() {
		d.faults.add(e.key, "") // only counted, so spare the search for a hint
		return
	}
	if slip, ok := slipInLine(e.key.Value, e.key.Line); ok {
		d.faults.add(e.key, slip.message)
		return
	}
	where := cmp.Or(path, topLevel)
	if mapping.Style&yaml.FlowStyle != 0 && isBlank(e.value) {
		// Not quoted, since it is likely the tail of a value.
		d.faults.add(e.key, "this is read as a key of "+where+"; inside { }, a list needs [ ] and a value with a comma needs quotes")
		return
	}
	hint := problem.Hint(e.key.Value, slices.Values(keysOf(fields)), listKeys(fields))
	d.faults.add(e.key, fmt.Sprintf("unknown %s in %s; %s", describeKey(e.key.Value), where, hint))
}

func keysOf(fields protoreflect.FieldDescriptors) []string {
	keys := make([]string, fields.Len())
	for i := range keys {
		keys[i] = string(fields.Get(i).Name())
	}
	return keys
}

func listKeys(fields protoreflect.FieldDescriptors) string {
	if fields.Len() == 0 {
		return "it takes no keys"
	}
	return "the keys are " + strings.Join(keysOf(fields), ", ")
}
