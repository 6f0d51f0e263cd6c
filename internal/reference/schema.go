package main

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/reflect/protoreflect"
)

type schema struct {
	Dialect     string             `json:"$schema,omitzero"`
	Title       string             `json:"title,omitzero"`
	Description string             `json:"description,omitzero"`
	Type        []string           `json:"type,omitempty"`
	Pattern     string             `json:"pattern,omitzero"`
	Minimum     *int               `json:"minimum,omitzero"`
	Items       *schema            `json:"items,omitzero"`
	Properties  map[string]*schema `json:"properties,omitempty"`
	Values      map[string]*schema `json:"patternProperties,omitempty"`
	Additional  *bool              `json:"additionalProperties,omitzero"`
}

// schemaFile describes a file as internal/yamlfile reads it. With variables, any value may be a ${NAME}.
func (g *generator) schemaFile(file string, name protoreflect.FullName, variables bool) []byte {
	message, err := g.files.FindDescriptorByName(name)
	if err != nil {
		g.faults = append(g.faults, err)
		return nil
	}
	s := g.object(message.(protoreflect.MessageDescriptor), variables)
	s.Type = append(s.Type, "null") // a file of comments only
	s.Dialect, s.Title, s.Description = "http://json-schema.org/draft-07/schema#", file, g.comment(message)
	text, err := json.Marshal(s, json.Deterministic(true), jsontext.WithIndent("  "))
	g.faults = append(g.faults, err)
	return append(text, '\n')
}

func (g *generator) object(m protoreflect.MessageDescriptor, variables bool) *schema {
	s := &schema{Type: []string{"object"}, Properties: map[string]*schema{}, Additional: new(false)}
	for _, field := range each(m.Fields()) {
		value := g.value(field, variables)
		switch {
		case field.IsList() && isOurs(field.Message()):
			value = &schema{Type: []string{"array"}, Items: value}
		case field.IsList(): // a lone item needs no brackets
			value = &schema{Type: append([]string{"array"}, value.Type...), Items: value}
		}
		value.Type, value.Description = append(value.Type, "null"), g.comment(field)
		s.Properties[string(field.Name())] = value
	}
	return s
}

const (
	variablePattern = `\$\{`
	durationPattern = `^(\d+d)?([\d.]+(h|m|s|ms|us|µs|ns))*$`
)

func (g *generator) value(field protoreflect.FieldDescriptor, variables bool) *schema {
	s := &schema{Type: []string{"integer"}, Minimum: new(0)}
	switch {
	case field.IsMap():
		return &schema{Type: []string{"object"}, Values: map[string]*schema{".*": g.value(field.MapValue(), variables)}}
	case isOurs(field.Message()):
		return g.object(field.Message(), variables)
	case field.Message() != nil && variables:
		return &schema{Type: []string{"string"}, Pattern: durationPattern + "|" + variablePattern}
	case field.Message() != nil:
		return &schema{Type: []string{"string"}, Pattern: durationPattern}
	case field.Kind() == protoreflect.StringKind: // an editor takes 007 and no for other things
		return &schema{Type: []string{"string", "number", "boolean"}}
	case field.Kind() == protoreflect.BoolKind:
		s = &schema{Type: []string{"boolean"}}
	}
	if variables {
		s.Type, s.Pattern = append(s.Type, "string"), variablePattern
	}
	return s
}
