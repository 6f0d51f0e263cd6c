package yamlfile

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"
)

const (
	day = 24 * time.Hour

	durationExamples = "90s, 15m, 12h, 30d or 1h30m"
)

var (
	errNoUnit        = errors.New("needs a unit; write it like " + durationExamples)
	errNotDuration   = errors.New("must be a length of time, written like " + durationExamples)
	errDurationRange = errors.New("must be between 0s and 292 years")
)

// ParseDuration reads Go's notation without a sign, after an optional number of
// whole days.
func ParseDuration(text string) (time.Duration, error) {
	if text != "" && strings.Trim(text, "0123456789.") == "" {
		return 0, errNoUnit
	}
	if strings.ContainsAny(text, "+-") {
		return 0, errNotDuration
	}
	var days uint64
	if count, rest, found := strings.Cut(text, "d"); found {
		var err error
		if days, err = strconv.ParseUint(count, 10, 64); err != nil {
			return 0, errNotDuration
		}
		text = cmp.Or(rest, "0s")
	}
	rest, err := time.ParseDuration(text)
	if err != nil {
		return 0, errNotDuration
	}
	if days > uint64((math.MaxInt64-rest)/day) {
		return 0, errDurationRange
	}
	return time.Duration(days)*day + rest, nil
}

// formatDuration writes a google.protobuf.Duration in its largest units.
func formatDuration(m protoreflect.Message) (string, error) {
	var exact durationpb.Duration
	proto.Merge(&exact, m.Interface())
	rest := exact.AsDuration()
	if rest < 0 || !proto.Equal(&exact, durationpb.New(rest)) {
		return "", errDurationRange
	}
	var text []byte
	for _, unit := range []struct {
		length time.Duration
		symbol string
	}{{day, "d"}, {time.Hour, "h"}, {time.Minute, "m"}} {
		if rest >= unit.length {
			text = fmt.Appendf(text, "%d%s", rest/unit.length, unit.symbol)
			rest %= unit.length
		}
	}
	if rest > 0 || len(text) == 0 {
		text = append(text, rest.String()...)
	}
	return string(text), nil
}
