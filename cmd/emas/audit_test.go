package main

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
)

func FuzzPastTime(f *testing.F) {
	for _, text := range []string{
		"2027-01-31T09:00:00.5+01:00", "2027-01-31 09:00:00", "2027-01-31", "90m", "7d", "106751d",
		"", "7", "-1h", "yesterday", "2027-02-30", "0000-01-01", "9999-12-31T23:59:59-01:00",
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var got, again *timestamppb.Timestamp
		if err := (pastTime{&got}).Set(text); err != nil {
			if got != nil || !strings.Contains(err.Error(), "how long ago") {
				t.Fatalf("got %v, %v", got, err)
			}
			return
		}
		if err := got.CheckValid(); err != nil {
			t.Fatal(err)
		}
		if isDate := strings.Index(text, "-") == len("2027"); !isDate && got.AsTime().After(time.Now()) {
			t.Errorf("a while ago is %v", got.AsTime())
		}
		if err := (pastTime{&again}).Set(got.AsTime().Format(time.RFC3339Nano)); err != nil || !again.AsTime().Equal(got.AsTime()) {
			t.Errorf("%v came back as %v, %v", got.AsTime(), again.AsTime(), err)
		}
	})
}
