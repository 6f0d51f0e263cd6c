package hrevent_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/emas/emas/internal/exitdate"
	"github.com/emas/emas/internal/hrevent"
	"github.com/emas/emas/internal/problem"
	"github.com/emas/emas/internal/yamlfile"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

func configure(t testing.TB, yaml string) (*configv1.Webhook, error) {
	cfg := &configv1.Webhook{}
	if _, err := yamlfile.Decode("webhook", []byte("{"+yaml+"}"), cfg, yamlfile.Options{}); err != nil {
		t.Fatal(err)
	}
	var problems problem.List
	hrevent.Check(cfg, "", &problems)
	return cfg, problems.Err()
}

func sender(t testing.TB, yaml string) *hrevent.Sender {
	cfg, err := configure(t, yaml)
	if err != nil {
		t.Fatal(err)
	}
	return hrevent.New(cfg, exitdate.Calendar{Zone: time.UTC})
}

// The signatures were computed apart from this package, from each vendor's scheme.
func TestVerify(t *testing.T) {
	const secret = ", secret: made-up-key-0123456789abcdef"
	for yaml, header := range map[string]http.Header{
		"type: standard, secret: whsec_bmV4dA==, other_secrets: [whsec_bWFkZS11cC1rZXktMDEyMzQ1Njc4OWFiY2RlZg==]": {
			"Webhook-Id": {"evt_1"}, "Webhook-Timestamp": {"1798891200"}, "Webhook-Signature": {"v1,AAAA v1,aRdZpJ4Vxv8h33A8/LHBuJFCWrMX6xYNtpTzCKnX8wQ="},
		},
		"type: bamboohr" + secret: {"X-Bamboohr-Timestamp": {"1798891200"}, "X-Bamboohr-Signature": {"d6de7b47e9b85167b8e2530a766c284494908ad8bbe48ac6799e76e0089657d5"}},
		"type: hibob" + secret:    {"Bob-Signature": {"uObFhZE7D5Vxsz7QgopLXEdRCc/QwfTiC6iyF3hNBy3blkQrGWkPIGgzVEz+xE/M1A6m4h1uYrU9ZtSO1a+8Hg=="}},
		"type: personio" + secret: {
			"X-Personio-Webhook-Timestamp": {"2027-01-02T12:00:00Z"}, "X-Personio-Webhook-Signature": {"27a9d7762648f7251c7937750427483b5b24693386199b10ae03730845c99317"},
		},
		"type: deel" + secret:  {"X-Deel-Signature": {"2c269ba8c17e444d841c5b4207a6062a9c469688ee203c068401606cae1625f6"}},
		"type: gusto" + secret: {"X-Gusto-Signature": {"4d301037640397e676c49580e12d013d609aa9f8c8d3e663e2b82bcdc333396d"}},
		"type: merge" + secret: {"X-Merge-Webhook-Signature": {"TTAQN2QDl-Z2xJWA4S0BPWCaqfjI0-Zj4rgrzcMzOW0="}},
		"type: hmac, signature: {header: X-Sig, prefix: sha256=}" + secret: {"X-Sig": {"sha256=4D301037640397E676C49580E12D013D609AA9F8C8D3E663E2B82BCDC333396D"}},
	} {
		s := sender(t, yaml)
		synctest.Test(t, func(t *testing.T) {
			time.Sleep(time.Until(time.Unix(1798891200, 0)))
			if err := s.Verify(header, []byte(`{"id":"1042"}`)); err != nil {
				t.Errorf("%s: %v", yaml, err)
			}
			if s.Verify(header, []byte(`{"id":"1043"}`)) == nil {
				t.Errorf("%s: another body passed", yaml)
			}
			time.Sleep(3 * time.Hour)
			if timed := len(header) > 1; timed != (s.Verify(header, []byte(`{"id":"1042"}`)) != nil) {
				t.Errorf("%s: three hours later, it should be stale only if it has a timestamp", yaml)
			}
		})
	}
}

func TestRead(t *testing.T) {
	const (
		bearer = "type: bearer, secret: s"
		merge  = "type: merge, secret: s, payload: {only_if: [{field: linked_account.id, is: [ours]}], returns: [{field: data.employment_status, is: [ACTIVE]}]}"
	)
	for _, test := range []struct{ yaml, body, want string }{
		{bearer, `{"type":"employee.terminated","timestamp":"...","data":{"email":" a@x ","employee_number":1042,"effective_at":null}}`, "[leaves a@x 1042]"},
		{bearer, `[{"type":"employee.terminated","data":[{"hr_id":3100000000000001042},{"email":"b@x"}]},{"type":"Employee.Rehired","data":{"email":"c@x"}}]`,
			"[leaves 3100000000000001042 leaves b@x returns c@x]"},
		{bearer, `{"type":"employee.terminated","email":"the.sender@x","data":{}}`, "entry 1: it names nobody; give data.email or"},
		{bearer, `{"type":"employee.terminated","data":{"email":"a@x","effective_at":{"year":2150}}}`, "data.effective_at is not text"},
		{bearer, `{"type":"employee.terminated","data":{"email":"a@x","email":"b@x"}}`, "repeats a key"},
		{bearer, `"text"`, "not a JSON object"},
		{bearer, `[null]`, "[]"},
		{merge, `{"linked_account":{"id":"ours"},"data":{"work_email":"a@x","employment_status":"INACTIVE"}}`, "[leaves a@x]"},
		{merge, `{"linked_account":{"id":"ours"},"data":{"work_email":"a@x","employment_status":"ACTIVE"}}`, "[returns a@x]"},
		{merge, `{"linked_account":{"id":"theirs"},"data":{"work_email":"a@x","employment_status":"INACTIVE"}}`, "[]"},
		{"type: hibob, secret: s", `{"type":"employee.inactivated","data":{"employeeId":"1"}}`, "[]"},
		{"type: gusto, secret: s", `{"event_type":"employee.terminated","entity_uuid":"1"}`, "[]"},
		{"type: hibob, secret: s, payload: {leaves: [{field: type, is: [other]}]}", `{"type":"employee.left","data":{"employeeId":"1"}}`, "[]"},
	} {
		d, err := sender(t, test.yaml).Read(nil, []byte(test.body))
		got := fmt.Sprint(err)
		if err == nil {
			var words []string
			for _, e := range d.Events {
				words = append(words, map[bool]string{false: "leaves", true: "returns"}[e.Returns], e.Email, e.EmployeeNumber, e.HRID)
			}
			got = fmt.Sprint(strings.Fields(strings.Join(words, " ")))
		}
		if !strings.Contains(got, test.want) {
			t.Errorf("%s gave %s, want %s", test.body, got, test.want)
		}
	}
}

func TestUnsignedHeaderCannotDisguiseAReplay(t *testing.T) {
	s, body := sender(t, "type: hibob, secret: s"), []byte(`{"type":"employee.left","triggeredAt":"2027-01-02T00:00:03","data":{"employeeId":"1"}}`)
	first, _ := s.Read(nil, body)
	replay, _ := s.Read(http.Header{"Webhook-Id": {"new"}}, body)
	if first.ID == "" || replay.ID != first.ID {
		t.Errorf("the ids are %q and %q", first.ID, replay.ID)
	}
}

func TestCheck(t *testing.T) {
	for yaml, want := range map[string]string{
		"type: hibbo, secret: s":                                            `did you mean "hibob"`,
		"type: bearer":                                                      ".secret: is missing",
		"type: standard, secret: not base64":                                "must be whsec_",
		"type: standard, secret: whsec_":                                    "must be whsec_",
		`type: bearer, secret: s, other_secrets: [""]`:                      "other_secrets[0]: is missing",
		"type: bearer, secret: s, signature: {header: X}":                   "only for type: hmac",
		"type: hmac, secret: s":                                             "signature.header: is missing",
		"type: deel, secret: s, signature: {hash: md5}":                     "sha256 or sha512",
		"type: deel, secret: s, signature: {encoding: raw}":                 "hex, base64",
		"type: deel, secret: s, signature: {signed: POST}":                  "must have {body}",
		"type: deel, secret: s, signature: {timestamp_header: X}":           "and only then",
		"type: personio, secret: s, signature: {tolerance: 0s}":             "more than zero",
		"type: deel, secret: s, payload: {leaves: [{field: data.nothing}]}": "needs a field and",
	} {
		if _, err := configure(t, yaml); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %s", yaml, err, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(`[{"type":"employee.terminated","timestamp":1,"data":[{"email":{"value":"a@x"},"effective_at":"2027-01-31"}]}]`, "00ff")
	f.Add(`{"employees":[{"id":1,"fields":{"Status":"Inactive"}},null]}`, "a,b c")
	senders := []*hrevent.Sender{sender(f, "type: hmac, secret: s, signature: {header: X}"), sender(f, "type: bamboohr, secret: s")}
	f.Fuzz(func(t *testing.T, body, signature string) {
		for _, s := range senders {
			if s.Verify(http.Header{"X": {signature}}, []byte(body)) == nil {
				t.Error("a made-up signature passed")
			}
			d, err := s.Read(nil, []byte(body))
			for i := 0; err == nil && i < len(d.Events); i++ {
				if e := d.Events[i]; e.Email+e.EmployeeNumber+e.HRID == "" {
					t.Error("an event names nobody")
				}
			}
		}
	})
}
