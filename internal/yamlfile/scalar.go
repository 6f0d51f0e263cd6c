package yamlfile

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"
)

var errUnsupported = errors.New("has a type that YAML files do not support")

var bools = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}

func isDuration(field protoreflect.FieldDescriptor) bool {
	return field.Message() != nil && field.Message().FullName() == "google.protobuf.Duration"
}

// isNested reports whether the field's values are written as keys and values.
func isNested(field protoreflect.FieldDescriptor) bool {
	return field.Message() != nil && !isDuration(field)
}

func isStringMap(field protoreflect.FieldDescriptor) bool {
	return field.MapKey().Kind() == protoreflect.StringKind && field.MapValue().Kind() == protoreflect.StringKind
}

// parseScalar reads text as a value of the field. Its errors continue a
// sentence that starts with the field's path.
func parseScalar(text string, field protoreflect.FieldDescriptor) (protoreflect.Value, error) {
	if isDuration(field) {
		d, err := ParseDuration(text)
		return protoreflect.ValueOfMessage(durationpb.New(d).ProtoReflect()), err
	}
	switch field.Kind() {
	case protoreflect.StringKind:
		return protoreflect.ValueOfString(text), nil
	case protoreflect.BoolKind:
		b, ok := bools[strings.ToLower(text)]
		if !ok {
			return protoreflect.Value{}, errors.New("must be true or false")
		}
		return protoreflect.ValueOfBool(b), nil
	case protoreflect.Int32Kind:
		n, err := strconv.ParseInt(text, 10, 32)
		return protoreflect.ValueOfInt32(int32(n)), explainNumber(err, math.MinInt32, math.MaxInt32)
	case protoreflect.Int64Kind:
		n, err := strconv.ParseInt(text, 10, 64)
		return protoreflect.ValueOfInt64(n), explainNumber(err, math.MinInt64, math.MaxInt64)
	case protoreflect.Uint32Kind:
		n, err := strconv.ParseUint(text, 10, 32)
		return protoreflect.ValueOfUint32(uint32(n)), explainNumber(err, 0, math.MaxUint32)
	case protoreflect.Uint64Kind:
		n, err := strconv.ParseUint(text, 10, 64)
		return protoreflect.ValueOfUint64(n), explainNumber(err, 0, math.MaxUint64)
	}
	return protoreflect.Value{}, errUnsupported
}

// explainNumber replaces an error of strconv, which would quote the value.
func explainNumber(err error, least int64, most uint64) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("must be a whole number from %d to %d", least, most)
}

// formatScalar is the inverse of parseScalar, with quotes where they are needed.
func formatScalar(value protoreflect.Value, field protoreflect.FieldDescriptor) (string, error) {
	if isDuration(field) {
		return formatDuration(value.Message())
	}
	switch field.Kind() {
	case protoreflect.StringKind:
		return formatString(value.String())
	case protoreflect.BoolKind, protoreflect.Int32Kind, protoreflect.Int64Kind, protoreflect.Uint32Kind, protoreflect.Uint64Kind:
		return value.String(), nil
	}
	return "", errUnsupported
}
