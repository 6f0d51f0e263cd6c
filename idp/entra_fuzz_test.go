package idp

import (
	"strconv"
	"strings"
	"testing"
)

// Some codes end a person's access, so none may be found in an answer that does not have it.
func FuzzEntraCode(f *testing.F) {
	f.Add(`{"error_codes":[1,50057]}`, "")
	f.Add(`[`, "AADSTS500570: not 50057")
	f.Fuzz(func(t *testing.T, body, description string) {
		got := findEntraCode([]byte(body), description)
		rest := strings.TrimPrefix(description, "AADSTS")
		leading, _ := strconv.Atoi(strings.TrimSuffix(rest, strings.TrimLeft(rest, "0123456789")))
		for number, code := range entraCodes {
			if code == got && (strings.Contains(body, strconv.Itoa(number)) || rest != description && leading == number) {
				return
			}
		}
		if got != (entraCode{}) {
			t.Errorf("%q and %q give %v", body, description, got)
		}
	})
}
