package hooks

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/emas/emas/internal/directory"
	"github.com/emas/emas/internal/receipt"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

// at follows exact names into JSON with another decoder, and gives the zero value for what is not there.
func at[Value string | []json.RawMessage](value json.RawMessage, path ...string) (found Value) {
	for _, name := range path {
		var members map[string]json.RawMessage
		_ = json.Unmarshal(value, &members)
		value = members[name]
	}
	_ = json.Unmarshal(value, &found)
	return found
}

func firstTarget(event json.RawMessage, kind string) string {
	for _, target := range at[[]json.RawMessage](event, "target") {
		if at[string](target, "type") == kind {
			return at[string](target, "id")
		}
	}
	return ""
}

// Each event that succeeded is about its own target at this provider, and nothing else is about anyone.
func FuzzOktaEvents(f *testing.F) {
	const good = `{"eventId":"1","data":{"events":[{"uuid":"2","published":"2027-01-02T03:04:05Z","eventType":"user.lifecycle.suspend","outcome":{"result":"SUCCESS"},
		"actor":{"id":"admin","type":"User"},"target":[{"id":"emas","type":"AppInstance"},{"id":"dana","type":"User"}]},null]}}`
	for _, edits := range [][]string{
		{"SUCCESS", "FAILURE"}, {"suspend", "activate"}, {`"target"`, `"Target"`}, {`"uuid"`, `"target":[],"uuid"`}, {`"events"`, `"other"`},
		{"user.lifecycle.suspend", oktaUnassigned}, {"user.lifecycle.suspend", oktaUnassigned, `"emas"`, `"another"`},
	} {
		f.Add(strings.NewReplacer(edits...).Replace(good))
	}
	f.Add(good)
	h := &eventHook{provider: &configv1.IdentityProvider{Name: "corp", ClientId: "emas"}, claimedGroups: true}
	f.Fuzz(func(t *testing.T, body string) {
		var cause receipt.Cause
		got, err := h.read([]byte(body), &cause)
		if err != nil {
			if body == good || len(got) > 0 {
				t.Errorf("%q gives %v, %v", body, got, err)
			}
			return
		}
		var want []directory.Signal
		for _, e := range at[[]json.RawMessage]([]byte(body), "data", "events") {
			kind, user := at[string](e, "eventType"), firstTarget(e, "User")
			action, known := oktaActions[kind]
			if known && user != "" && at[string](e, "outcome", "result") == "SUCCESS" && (kind != oktaUnassigned || firstTarget(e, "AppInstance") == "emas") {
				want = append(want, directory.Signal{Action: action, Who: directory.AtProvider("corp", user), Key: at[string](e, "uuid")})
			}
		}
		for i, s := range got {
			got[i] = directory.Signal{Action: s.Action, Who: s.Who, Key: s.Key}
		}
		if !reflect.DeepEqual(got, want) || cause.EventID != at[string]([]byte(body), "eventId") {
			t.Errorf("%q gives %v in delivery %q, want %v", body, got, cause.EventID, want)
		}
	})
}
