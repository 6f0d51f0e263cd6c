package problem

import (
	"errors"
	"slices"
	"strings"
	"testing"
)

func TestList(t *testing.T) {
	var list List
	if err := list.Err(); err != nil {
		t.Errorf("an empty list gave %v", err)
	}
	list.Add(At("roles", 2)+".name", "is missing")
	list.Add("issuer", "must use https")
	got, ok := errors.AsType[List](list.Err())
	if want := "roles[2].name: is missing\nissuer: must use https"; !ok || got.Error() != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestLongListIsCutShort(t *testing.T) {
	all := strings.Repeat("a: b\n", Shown)
	for count, want := range map[int]string{Shown: strings.TrimSpace(all), Shown + 3: all + "and 3 more"} {
		if got := slices.Repeat(List{{Path: "a", Message: "b"}}, count).Error(); got != want {
			t.Errorf("%d problems: got %q, want %q", count, got, want)
		}
	}
}

func TestHint(t *testing.T) {
	long := strings.Repeat("a", 100)
	for _, test := range []struct{ word, candidates, want string }{
		{"tikets", "wiki tickets", `did you mean "tickets"?`},
		{"TICKETS", "Tickets", `did you mean "Tickets"?`},
		{"tickest", "tickets", `did you mean "tickets"?`},
		{"reader", "leaded readers", `did you mean "readers"?`},
		{"cat", "hat bat mat", `did you mean "bat"?`},
		{"ééé-team", "eee-team", "none"},
		{"éé-team", "ee-team", `did you mean "ee-team"?`},
		{"redirect_url_s", "redirects_uris", `did you mean "redirects_uris"?`},
		{"payroll", "wiki tickets", "none"},
		{"payroll", "", "none"},
		{long + "a", long, "none"},
		{long, long + "a", "none"},
	} {
		if got := Hint(test.word, strings.FieldsSeq(test.candidates), "none"); got != test.want {
			t.Errorf("Hint(%q, %q) = %s, want %s", test.word, test.candidates, got, test.want)
		}
	}
}
