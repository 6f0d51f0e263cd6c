package yamlfile_test

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"
	"pgregory.net/rapid"

	"github.com/emas/emas/internal/yamlfile"
)

func TestEncode(t *testing.T) {
	long := strings.Repeat("x", 50)
	got, err := yamlfile.Encode(sample(t, `
		labels {key: "b" value: "two\nlines"} labels {key: "a" value: "007"}
		servers {name: "Zoë's tickets" scopes: ["tickets:read", "get_*", "*", "no"] child {enabled: true}}
		servers {}
		servers {scopes: ["`+long+`", "`+long+`"]}
		waits: [{}, {seconds: 90}, {seconds: 2592000}]
		name: "https://mcp.acme.example/tickets"`))
	if err != nil {
		t.Fatal(err)
	}
	want := `name: https://mcp.acme.example/tickets
waits: [0s, 1m30s, 30d]
servers:
  - name: Zoë's tickets
    child:
      enabled: true
    scopes: [tickets:read, get_*, "*", "no"]
  - {}
  - scopes:
      - ` + long + `
      - ` + long + `
labels:
  a: "007"
  b: "two\nlines"
`
	if string(got) != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestEncodeRefusesWhatDecodeCouldNotRead(t *testing.T) {
	for _, c := range []struct {
		m    proto.Message
		want string
	}{
		{sample(t, "child {ttl {seconds: -1}}"), "Sample.ttl must be between"},
		{sample(t, "ttl {seconds: 315576000000}"), "Sample.ttl must be between"},
		{wrapperspb.String("\xff"), "value is not valid UTF-8"},
		{wrapperspb.Double(1), "value has a type that YAML files do not support"},
	} {
		if _, err := yamlfile.Encode(c.m); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
}

func TestRoundTrip(t *testing.T) {
	samples := rapid.Custom(func(t *rapid.T) protoreflect.Message { return drawSample(t, 2) })
	for seed := range 200 {
		if err := roundTrip(samples.Example(seed).Interface()); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}

func roundTrip(m proto.Message) error {
	yaml, err := yamlfile.Encode(m)
	if err != nil {
		return err
	}
	back := newSample()
	if _, err := yamlfile.Decode("encoded.yaml", yaml, back, yamlfile.Options{}); err != nil {
		return fmt.Errorf("%w, in:\n%s", err, yaml)
	}
	if !proto.Equal(m, back) {
		return fmt.Errorf("%v came back as %v, from:\n%s", m, back, yaml)
	}
	return nil
}

var anyText = rapid.OneOf(
	rapid.String(),
	rapid.StringMatching(`a?[-a :#,'"\\/*&!|>%@?=.(\[\]{}\n\r\t\x{85}\x{a0}\x{2028}\x{feff}“”]{0,4}`),
	rapid.SampledFrom([]string{"null", "~", "No", "007", "<<", "---", "${A}", strings.Repeat("k", 1000), strings.Repeat("k", 1100)}),
)

func drawSample(t *rapid.T, depth int) protoreflect.Message {
	m := newSample()
	fields := m.Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		if depth == 0 && field.Message() == m.Descriptor() {
			continue
		}
		for range rapid.IntRange(0, 3).Draw(t, "count") {
			switch {
			case field.IsMap():
				m.Mutable(field).Map().Set(drawValue(t, field.MapKey(), depth).MapKey(), drawValue(t, field.MapValue(), depth))
			case field.IsList():
				m.Mutable(field).List().Append(drawValue(t, field, depth))
			default:
				m.Set(field, drawValue(t, field, depth))
			}
		}
	}
	return m
}

func drawValue(t *rapid.T, field protoreflect.FieldDescriptor, depth int) protoreflect.Value {
	switch field.Kind() {
	case protoreflect.StringKind:
		return protoreflect.ValueOfString(anyText.Draw(t, "text"))
	case protoreflect.BoolKind:
		return protoreflect.ValueOfBool(rapid.Bool().Draw(t, "bool"))
	case protoreflect.Int32Kind:
		return protoreflect.ValueOfInt32(rapid.Int32().Draw(t, "int32"))
	case protoreflect.Uint32Kind:
		return protoreflect.ValueOfUint32(rapid.Uint32().Draw(t, "uint32"))
	case protoreflect.Int64Kind:
		return protoreflect.ValueOfInt64(rapid.Int64().Draw(t, "int64"))
	case protoreflect.Uint64Kind:
		return protoreflect.ValueOfUint64(rapid.Uint64().Draw(t, "uint64"))
	}
	if field.Message() == sampleDescriptor() {
		return protoreflect.ValueOfMessage(drawSample(t, depth-1))
	}
	d := time.Duration(rapid.Int64Range(0, math.MaxInt64).Draw(t, "duration"))
	return protoreflect.ValueOfMessage(durationpb.New(d).ProtoReflect())
}
