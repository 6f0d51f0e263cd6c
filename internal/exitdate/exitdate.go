// Package exitdate reads the time at which someone leaves, as HR systems and
// spreadsheets write it. It never guesses between two readings.
package exitdate

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // a container may have no zone files

	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

// The orders of a date in digits that ends with its year.
const (
	DayFirst   = "dmy"
	MonthFirst = "mdy"
)

// A Calendar supplies what a date leaves out.
type Calendar struct {
	Zone  *time.Location
	Hour  int
	Order string // may be empty
}

// New returns the deployment's calendar. The error is for an unknown zone.
func New(cfg *configv1.Offboarding) (Calendar, error) {
	zone, err := time.LoadLocation(cfg.GetTimeZone())
	return Calendar{Zone: zone, Hour: int(cfg.GetHour())}, err
}

var (
	clockPattern  = regexp.MustCompile(`^(.+?)(?:T|,? )(\d{1,2}:\d\d.*)$`)
	digitsPattern = regexp.MustCompile(`^(\d{1,2})[-/.] ?(\d{1,2})[-/.] ?(\d{4}|\d\d)$`)

	dayLayouts = []string{
		"2006-1-2", "2006/1/2", "2006.1.2", "20060102",
		"2 Jan 2006", "2 January 2006", "2-Jan-2006", "2-Jan-06",
		"Jan 2, 2006", "January 2, 2006", "Jan 2 2006", "January 2 2006",
	}
	clockLayouts = []string{"15:04:05", "15:04", "3:04:05 PM", "3:04 PM", "3:04PM"}
	zoneLayouts  = []string{"", "Z07:00", "Z0700", " Z07:00", " Z0700"}
)

// Parse reads a date, with or without a time and an offset. Empty text gives the zero time.
func (c Calendar) Parse(text string) (time.Time, error) {
	if text = strings.Join(strings.Fields(text), " "); text == "" {
		return time.Time{}, nil
	}
	t, err := c.parse(text)
	if err == nil && (t.Year() < 1970 || t.Year() > 2199) {
		err = fmt.Errorf("is in the year %d; check it", t.Year())
	}
	if err != nil {
		return time.Time{}, fmt.Errorf("the date %.60q %w", text, err)
	}
	return t, nil
}

var errUnreadable = errors.New("cannot be read; write it like 2027-01-31 or 2027-01-31T17:00:00Z")

func (c Calendar) parse(text string) (time.Time, error) {
	parts := clockPattern.FindStringSubmatch(text)
	if parts == nil {
		day, err := c.day(text)
		return time.Date(day.Year(), day.Month(), day.Day(), c.Hour, 0, 0, 0, c.Zone), err
	}
	day, err := c.day(parts[1])
	if err != nil {
		return day, err
	}
	text = day.Format("2006-01-02 ") + strings.Replace(strings.ToUpper(parts[2]), "UTC", "Z", 1)
	for _, clock := range clockLayouts {
		for _, zone := range zoneLayouts {
			if t, err := time.ParseInLocation("2006-01-02 "+clock+zone, text, c.Zone); err == nil {
				return t, nil
			}
		}
	}
	return day, errUnreadable
}

func (c Calendar) day(text string) (time.Time, error) {
	if parts := digitsPattern.FindStringSubmatch(text); parts != nil {
		var err error
		if text, err = c.yearFirst(parts[1], parts[2], parts[3]); err != nil {
			return time.Time{}, err
		}
	}
	for _, layout := range dayLayouts {
		if day, err := time.Parse(layout, text); err == nil {
			return day, nil
		}
	}
	return time.Time{}, errUnreadable
}

// yearFirst rewrites a date such as 31/01/2027.
func (c Calendar) yearFirst(first, second, year string) (string, error) {
	a, _ := strconv.Atoi(first) // the pattern lets only digits through
	b, _ := strconv.Atoi(second)
	var evident string
	switch {
	case len(year) == 2: // which could be the day
		year = "20" + year
	case a > 12 || a == b:
		evident = DayFirst
	case b > 12:
		evident = MonthFirst
	}
	switch cmp.Or(c.Order, evident) {
	case DayFirst:
		return year + "-" + second + "-" + first, nil
	case MonthFirst:
		return year + "-" + first + "-" + second, nil
	}
	return "", fmt.Errorf("is ambiguous; write it like 2027-01-31, or on the command line give --date-order %s or %s", DayFirst, MonthFirst)
}
