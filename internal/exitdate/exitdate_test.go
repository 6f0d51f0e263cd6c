package exitdate_test

import (
	"strings"
	"testing"
	"time"

	"github.com/emas/emas/internal/exitdate"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

func berlin(t testing.TB, hour uint32) exitdate.Calendar {
	c, err := exitdate.New(&configv1.Offboarding{TimeZone: "Europe/Berlin", Hour: hour})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestParse(t *testing.T) {
	for want, texts := range map[string][]string{
		"2027-01-31T16:00:00Z": {
			"2027-01-31", " 2027/1/31 ", "20270131", "31.01.2027", "31/1/2027", "01/31/2027", "31 JAN 2027", "31-Jan-27", "January 31, 2027",
			"2027-01-31T16:00:00Z", "2027-01-31T11:00:00-0500", "2027-01-31T17:00:00.000+01:00", "2027-01-31 17:00", "1/31/2027 5:00 pm", "2027-01-31 16:00:00 UTC",
			"mdy 1/31/27",
		},
		"2027-04-03T15:00:00Z": {"dmy 03/04/2027", "dmy 2027-04-03", "mdy 04/03/2027"},
		"2027-04-04T15:00:00Z": {"04/04/2027"},
		"0001-01-01T00:00:00Z": {"", " "},
		"is ambiguous":         {"03/04/2027", "03.04.2027 17:00", "27/01/31"},
		"cannot be read":       {"soon", "46418", "2027-02-30", "mdy 31/01/2027", "2027-01-31T25:00", "2027-01-31 17:00 EST"},
		"is in the year":       {"9999-12-31", "1899-12-30"},
	} {
		for _, text := range texts {
			c := berlin(t, 17)
			if order, rest, _ := strings.Cut(text, " "); order == exitdate.DayFirst || order == exitdate.MonthFirst {
				c.Order, text = order, rest
			}
			parsed, err := c.Parse(text)
			got := parsed.UTC().Format(time.RFC3339)
			if err != nil {
				got = err.Error()
			}
			if !strings.Contains(got, want) {
				t.Errorf("%q gave %s, want %s", text, got, want)
			}
		}
	}
}

func TestHour24IsTheEndOfAShortDay(t *testing.T) {
	got, err := berlin(t, 24).Parse("2027-03-28")
	if want := time.Date(2027, 3, 28, 22, 0, 0, 0, time.UTC); err != nil || !got.Equal(want) {
		t.Errorf("got %v, %v, want %v", got, err, want)
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"2027-01-31T17:00:00+01:00", "31/01/2027 5:00 PM", "Jan 31, 2027"} {
		f.Add(seed)
	}
	c := berlin(f, 17)
	f.Fuzz(func(t *testing.T, text string) {
		got, err := c.Parse(text)
		if err != nil || got.IsZero() {
			return
		}
		if _, err := got.MarshalJSON(); err != nil {
			t.Errorf("%q gave a time that cannot be stored: %v", text, err)
		}
	})
}
