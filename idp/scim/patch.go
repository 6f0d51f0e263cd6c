package scim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const (
	opAdd     = "add"
	opReplace = "replace"
	opRemove  = "remove"
)

type patchRequest struct {
	Operations []struct {
		Op    string         `json:"op"`
		Path  string         `json:"path"`
		Value jsontext.Value `json:"value"`
	} `json:"Operations"`
}

// An operation is one step of a PATCH, whichever way its dialect wrote it.
type operation struct {
	op string
	path
	value jsontext.Value
}

func (c *call) readPatch() ([]operation, error) {
	request, err := read[patchRequest](c)
	if err != nil {
		return nil, err
	}
	return request.operations()
}

func (r *patchRequest) operations() (all []operation, err error) {
	if len(r.Operations) == 0 {
		return nil, badRequest("invalidSyntax", "the body has no Operations")
	}
	for _, sent := range r.Operations {
		op, byPath := strings.ToLower(sent.Op), object{sent.Path: sent.Value}
		switch {
		case op != opAdd && op != opReplace && op != opRemove:
			return nil, badRequest("invalidSyntax", fmt.Sprintf("the op %.20q is not add, replace or remove", sent.Op))
		case op != opRemove && sent.Value == nil:
			return nil, badRequest("invalidValue", "an add or replace has no value")
		case sent.Path != "":
		case op == opRemove || sent.Value.Kind() != '{':
			return nil, badRequest("noTarget", "an operation needs a path, or an object to add or replace with")
		default:
			byPath = objectOf(sent.Value) // whose keys Entra writes as paths
		}
		for _, text := range slices.Sorted(maps.Keys(byPath)) {
			p, err := parsePath(text)
			if err != nil {
				return nil, err
			}
			all = append(all, operation{op, p, byPath[text]})
		}
	}
	return all, nil
}

// An object is JSON whose keys match in any letter case, and keep the case that they came in.
type object map[string]jsontext.Value

// objectOf returns an empty object for any other kind of value.
func objectOf(v jsontext.Value) object {
	o := object{}
	if v.Kind() == '{' {
		_ = json.Unmarshal(v, &o) // it has been parsed once already
	}
	return o
}

// listOf returns an array's items, or else the value alone, if there is one.
func listOf(v jsontext.Value) (items []jsontext.Value) {
	if v.Kind() == '[' {
		_ = json.Unmarshal(v, &items) // it has been parsed once already
	} else if v != nil && v.Kind() != 'n' {
		items = append(items, v)
	}
	return items
}

func encode[Value any](value Value) jsontext.Value {
	text, _ := json.Marshal(value, json.Deterministic(true)) // it is made of valid JSON
	return text
}

func (o object) key(name string) string {
	if _, exact := o[name]; !exact {
		for key := range o {
			if strings.EqualFold(key, name) {
				return key
			}
		}
	}
	return name
}

func (o object) get(name string) jsontext.Value { return o[o.key(name)] }

func (o object) text(name string) string { return scalar(o.get(name)) }

// set removes the attribute if the value is nil or null.
func (o object) set(name string, v jsontext.Value) {
	if key := o.key(name); v == nil || v.Kind() == 'n' {
		delete(o, key)
	} else {
		o[key] = v
	}
}

func (p path) chooses(item jsontext.Value) bool {
	return p.where == "" || strings.EqualFold(objectOf(item).text(p.where), p.is)
}

// texts returns the scalars at a path.
func (o object) texts(p path) (found []string) {
	if p.schema != "" {
		o = objectOf(o.get(p.schema))
	}
	for _, item := range listOf(o.get(p.attribute)) {
		switch {
		case !p.chooses(item):
		case item.Kind() == '{':
			found = append(found, objectOf(item).text(cmp.Or(p.sub, "value")))
		default:
			found = append(found, scalar(item))
		}
	}
	return found
}

func (o object) apply(step operation) {
	if step.op == opRemove {
		step.value = nil
	}
	switch current := o.get(step.attribute); {
	case step.schema != "":
		schema := step.schema
		extension := objectOf(o.get(schema))
		step.schema = ""
		extension.apply(step)
		o.set(schema, encode(extension))
	case step.where != "" || step.sub != "" && current.Kind() == '[':
		o.set(step.attribute, encode(step.applyToList(listOf(current))))
	case step.op == opAdd && current.Kind() == '[':
		seen := map[string]bool{}
		items := slices.DeleteFunc(append(listOf(current), listOf(step.value)...), func(item jsontext.Value) (repeat bool) {
			repeat, seen[string(item)] = seen[string(item)], true
			return repeat
		})
		o.set(step.attribute, encode(items))
	default:
		o.set(step.attribute, step.applyToValue(current))
	}
}

// applyToValue returns what becomes of one value. A complex one keeps the parts that are not named.
func (step operation) applyToValue(current jsontext.Value) jsontext.Value {
	if step.sub == "" && step.value.Kind() != '{' {
		return step.value
	}
	parts := objectOf(current)
	if step.sub != "" {
		parts.set(step.sub, step.value)
		return encode(parts)
	}
	for name, part := range objectOf(step.value) {
		parts.set(name, part)
	}
	return encode(parts)
}

func (step operation) applyToList(items []jsontext.Value) (result []jsontext.Value) {
	// Entra sets emails[type eq "work"].value whether or not there is such an email.
	if step.value != nil && step.where != "" && !slices.ContainsFunc(items, step.chooses) {
		items = append(items, encode(map[string]string{step.where: step.is}))
	}
	for _, item := range items {
		if step.chooses(item) {
			item = step.applyToValue(item)
		}
		if item != nil {
			result = append(result, item)
		}
	}
	return result
}
