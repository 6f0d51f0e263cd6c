package idp

import (
	stdjson "encoding/json"
	"slices"
	"strconv"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A claim of any type reads as what another decoder makes of it, or as nothing.
func FuzzClaim(f *testing.F) {
	for _, value := range []string{
		`null`, `true`, `"true"`, `"True"`, `"\u0061"`, `""`, ` 1042 `, `-1`, `1.7e9`, `1e12`, `1e300`, `1e999`, `[]`, `["a",null]`, `["a",1]`, `[["a"]]`, `{"a":"b"}`,
	} {
		f.Add(value)
	}
	f.Fuzz(func(t *testing.T, value string) {
		var c claims
		if !jsontext.Value(value).IsValid() || json.Unmarshal([]byte(`{"claim":`+value+`}`), &c) != nil {
			t.Skip()
		}
		var (
			text    string
			list    []string
			number  stdjson.Number
			truth   bool
			seconds int64
		)
		isList := stdjson.Unmarshal([]byte(value), &list) == nil // as null is
		switch {
		case !isList && stdjson.Unmarshal([]byte(value), &text) == nil:
			list, isList, truth = []string{text}, true, text == "true"
		case !isList && stdjson.Unmarshal([]byte(value), &number) == nil:
			text = number.String()
			if n, _ := strconv.ParseFloat(text, 64); n > 0 && n < 253402300800 { // the year 10000
				seconds = int64(n)
			}
		case !isList:
			list, truth = nil, stdjson.Unmarshal([]byte(value), &truth) == nil && truth
		}
		if got, ok := c.list("claim"); ok != isList || !slices.Equal(got, list) {
			t.Errorf("%s is the list %q, %t", value, got, ok)
		}
		if c.text("claim") != text || c.isTrue("claim") != truth {
			t.Errorf("%s is the text %q, and %t", value, c.text("claim"), c.isTrue("claim"))
		}
		if got := c.time("claim"); got.Unix() != seconds && (seconds != 0 || !got.IsZero()) {
			t.Errorf("%s is the time %v", value, got)
		}
	})
}

// Userinfo replaces no claim, says nothing of how the sign-in went, and vouches for no other email.
func FuzzFillFromUserinfo(f *testing.F) {
	f.Add(`{"email":"a"}`, `{"email":"b","email_verified":true,"acr":"mfa"}`)
	f.Add(`{"email":null,"email_verified":true}`, `{"email":"b","groups":["a"]}`)
	f.Add(`{"email":"a","groups":[]}`, `{"email":"a","email_verified":"true","groups":["a"]}`)
	f.Fuzz(func(t *testing.T, idToken, userinfo string) {
		var before, c, info claims
		if json.Unmarshal([]byte(idToken), &before) != nil || json.Unmarshal([]byte(idToken), &c) != nil || json.Unmarshal([]byte(userinfo), &info) != nil || c == nil {
			t.Skip()
		}
		c.fill(info)
		for name, value := range c {
			fixed := before.has(name) || slices.Contains([]string{"auth_time", "acr", "amr"}, name)
			if name != "email_verified" && (fixed && !slices.Equal(value, before[name]) || info.has(name) && !fixed && !slices.Equal(value, info[name])) {
				t.Errorf("%s with %s gives %s the value %s", idToken, userinfo, name, value)
			}
		}
		vouches := func(by claims) bool { return by.isTrue("email_verified") && by.text("email") == c.text("email") }
		if c.isTrue("email_verified") && !vouches(before) && !vouches(info) {
			t.Errorf("%s with %s verifies %s", idToken, userinfo, c["email"])
		}
	})
}
