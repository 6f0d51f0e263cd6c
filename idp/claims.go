package idp

import (
	"maps"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// claims are an ID token's or a userinfo response's. Admins choose some of the
// names, and providers differ on the types, so each is decoded when it is read.
type claims map[string]jsontext.Value

func (c claims) has(name string) bool {
	return len(c[name]) > 0 && c[name].Kind() != 'n'
}

// text returns a string claim, the digits of a number, or "".
func (c claims) text(name string) string {
	if c[name].Kind() == '0' {
		return string(c[name])
	}
	var s string
	if json.Unmarshal(c[name], &s) != nil {
		return ""
	}
	return s
}

func (c claims) isTrue(name string) bool {
	return c[name].Kind() == 't' || c.text(name) == "true"
}

// list returns a claim that is absent, one string or a list of strings. It
// reports false for anything else.
func (c claims) list(name string) ([]string, bool) {
	if !c.has(name) {
		return nil, true
	}
	if c[name].Kind() == '"' {
		return []string{c.text(name)}, true
	}
	var list []string
	if json.Unmarshal(c[name], &list) != nil {
		return nil, false
	}
	return list, true
}

func (c claims) time(name string) time.Time {
	const year10000 = 253402300800 // from which on a time cannot be stored
	var seconds float64
	if json.Unmarshal(c[name], &seconds) != nil || seconds <= 0 || seconds >= year10000 {
		return time.Time{}
	}
	return time.Unix(int64(seconds), 0)
}

// isElsewhere reports whether the provider left a claim out and pointed to
// another source for it, which is not the same as having no value.
func (c claims) isElsewhere(name string) bool {
	var sources claims
	return json.Unmarshal(c["_claim_names"], &sources) == nil && sources.has(name)
}

// fill adds the claims from userinfo that c lacks.
func (c claims) fill(userinfo claims) {
	sameEmail := !c.has("email") || c.text("email") == userinfo.text("email")
	if !c.has("email") {
		delete(c, "email_verified")
	}
	for name, value := range userinfo {
		switch {
		case c.has(name):
		case name == "auth_time" || name == "acr" || name == "amr": // only an ID token says how this sign-in went
		case name == "email_verified" && !sameEmail:
		default:
			c[name] = value
		}
	}
}

// shown returns the claims without those that are, or derive from, a secret.
func (c claims) shown() (jsontext.Value, error) {
	shown := maps.Clone(c)
	for _, name := range []string{"nonce", "at_hash", "c_hash", "_claim_sources", "access_token", "refresh_token", "id_token"} {
		delete(shown, name)
	}
	return json.Marshal(shown, json.Deterministic(true))
}
