package store

import (
	"errors"
	"testing"
	"time"
)

// A record comes back as it was put, and no other format or part of one is taken for it.
func FuzzRecord(f *testing.F) {
	f.Add("text", byte(format), uint8(0))
	f.Add("\xff", byte(format+1), uint8(0))
	f.Add("", byte(format), uint8(5))
	const texts Table[string] = "text"
	f.Fuzz(func(t *testing.T, text string, first byte, cut uint8) {
		tx := (&Store{}).View(t.Context())
		if err := texts.Put(tx, "id", &text, time.Time{}); err != nil {
			t.Fatal(err)
		}
		value := tx.values[texts.Key("id")]
		value[0] = first
		tx.values[texts.Key("id")] = value[:max(0, len(value)-int(cut))]
		got, err := texts.Get(tx, "id")
		if whole := first == format && cut == 0; whole != (err == nil) || errors.Is(err, ErrNotFound) || whole && *got != string([]rune(text)) {
			t.Errorf("%q gives %v, %v", text, got, err)
		}
	})
}
