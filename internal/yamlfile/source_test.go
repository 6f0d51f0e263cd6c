package yamlfile_test

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/emas/emas/internal/problem"
	"github.com/emas/emas/internal/yamlfile"
)

func sourceOf(t *testing.T, yaml string) *yamlfile.Source {
	t.Helper()
	source, err := yamlfile.Decode("f.yaml", []byte(yaml), newSample(), yamlfile.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return source
}

func TestLocate(t *testing.T) {
	source := sourceOf(t, `# comment
servers:
  - &first
    name: a
    scopes: [é, y]
  - <<: *first
    ports: 80
    child:
  - *first
labels:
  acme.example/team: x
`)
	for path, want := range map[string]string{
		"":                         "1:1: wrong",
		"servers":                  "2:1: wrong",
		"servers[0].name":          "4:11: wrong",
		"servers[0].scopes[1]":     "5:17: wrong",
		"servers[1].name":          "4:11: wrong",
		"servers[1].ports[0]":      "7:12: wrong",
		"servers[2]":               "9:5: wrong",
		"servers[2].name":          "4:11: wrong",
		"labels.acme.example/team": "11:22: wrong",
		"name":                     "1:1: name: wrong",
		"servers[1].ttl":           "6:5: servers[1].ttl: wrong",
		"servers[1].child.name":    "8:5: servers[1].child.name: wrong",
		"servers[3].name":          "2:1: servers[3].name: wrong",
	} {
		err := source.Locate(fmt.Errorf("validating: %w", problem.List{{Path: path, Message: "wrong"}}))
		if got := err.Error(); got != "f.yaml:"+want {
			t.Errorf("%s: got %s, want %s", path, got, want)
		}
	}
}

func TestLocateCountsWhatItDoesNotShow(t *testing.T) {
	problems := slices.Repeat(problem.List{{Path: "name", Message: "is required"}}, problem.Shown+3)
	want := strings.Repeat("f.yaml:1:1: name: is required\n", problem.Shown) + "and 3 more"
	if got := sourceOf(t, "").Locate(problems).Error(); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestLocatePassesOtherErrorsThrough(t *testing.T) {
	for _, err := range []error{nil, io.EOF} {
		if got := sourceOf(t, "").Locate(err); !errors.Is(got, err) {
			t.Errorf("got %v, want %v", got, err)
		}
	}
}
