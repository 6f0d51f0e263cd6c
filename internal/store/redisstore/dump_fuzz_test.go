package redisstore

import (
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/emas/emas/internal/store"
)

// A note in the form that dump.lua writes gives back its record or member, and no other gives anything.
func FuzzDumpNotes(f *testing.F) {
	f.Add("grant", "a:b", "1:\x00", int64(1800000000000), "")
	f.Add("{emas}:r:", "{emas}:i:\x00", "", int64(0), "soon:value")
	f.Add("i", "", ":", int64(1), "99999999999999999999:")
	number := regexp.MustCompile(`^[-+]?[0-9]+:`)
	f.Fuzz(func(t *testing.T, index, name, value string, expires int64, other string) {
		if index == "" || strings.Contains(index, "\x00") {
			t.Skip() // no index has such a name
		}
		var got []store.Item
		p := &dump{Driver: &Driver{tag: "{emas}:"}, each: func(item store.Item) error {
			got = append(got, item)
			return nil
		}}
		record, member, stamp := p.recordKey(name), p.indexKey(index)+"\x00"+name, fmt.Sprint(expires, ":")
		err := p.passNotes(t.Context(), []string{"", "ID", record, stamp + value, record + "new", "", member, stamp, member + "new", ""})
		want := []store.Item{{Name: name, Value: []byte(value), Expires: expires}, {Index: index, Name: name, Expires: expires}}
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, %v, want %+v", got, err, want)
		}

		got = nil
		err = p.passNotes(t.Context(), []string{record, other})
		if len(got) > 0 && !number.MatchString(other) || len(got) == 0 && strings.Contains(other, ":") && err == nil {
			t.Errorf("the note %q gives %+v, %v", other, got, err)
		}
	})
}
