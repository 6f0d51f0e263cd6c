package scim

import (
	"testing"

	"github.com/go-json-experiment/json"
)

func FuzzFilter(f *testing.F) {
	f.Add(`emails[type eq "work"].value eq "a\"b" and members[value eq "1"] AND urn:a:2.0:User:active EQ true`)
	f.Fuzz(func(t *testing.T, text string) {
		filter, err := parseFilter(text)
		if (err == nil && text != "") != (len(filter) > 0) {
			t.Errorf("got %v and %v", filter, err)
		}
	})
}

func FuzzPatch(f *testing.F) {
	f.Add(`{"Operations":[{"op":"Replace","path":"emails[type eq \"home\"].value","value":"a"},{"op":"add","value":{"name.x":1,"urn:a:b":{"c":null}}}]}`)
	f.Add(`{"Operations":[{"op":"remove","path":"members[value eq \"1\"]"},{"op":"add","path":"members","value":[{"value":"2"}]}]}`)
	f.Fuzz(func(t *testing.T, body string) {
		var request patchRequest
		if json.Unmarshal([]byte(body), &request, anyCase) != nil {
			return
		}
		steps, _ := request.operations()
		attributes := objectOf([]byte(`{"name":{"givenName":"D"},"emails":[{"type":"work","value":"d@x"}]}`))
		for _, step := range steps {
			attributes.apply(step)
		}
		if _, err := json.Marshal(attributes); err != nil {
			t.Errorf("the user cannot be stored: %v", err)
		}
		if change, err := newGroupChange(steps); err == nil && change.members.only && change.members.member == nil {
			t.Error("a replacement has no set of members")
		}
	})
}
