package hrevent_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"net/http"
	"strconv"
	"testing"
	"time"
)

// Whatever else a header holds, it passes with the right signature, and only for the body and time that were signed.
func FuzzSignatureHeader(f *testing.F) {
	f.Add("{}", "sha256=00ff,", "1")
	f.Add("", "v1,AAAA v2", "2027-01-02T12:00:00Z")
	const key = "made-up-key-0123456789abcdef"
	custom := sender(f, `type: hmac, secret: `+key+`, signature: {header: Signature, prefix: sha256=, timestamp_header: Time, signed: "{timestamp}.{body}"}`)
	standard := sender(f, "type: standard, secret: whsec_"+base64.StdEncoding.EncodeToString([]byte(key)))
	sign := func(text string) []byte {
		mac := hmac.New(sha256.New, []byte(key))
		mac.Write([]byte(text))
		return mac.Sum(nil)
	}
	f.Fuzz(func(t *testing.T, body, others, otherTime string) {
		now := strconv.FormatInt(time.Now().Unix(), 10)
		ours, theirs := " sha256="+hex.EncodeToString(sign(now+"."+body)), " v1,"+base64.StdEncoding.EncodeToString(sign("id."+now+"."+body))
		for _, c := range []struct {
			ours, theirs, time, body string
			want                     bool
		}{
			{ours, theirs, now, body, true},
			{"", "", now, body, false},
			{ours, theirs, now, body + " ", false},
			{ours, theirs, "9" + otherTime, body, false},
		} {
			header := http.Header{
				"Signature": {others + c.ours}, "Time": {c.time},
				"Webhook-Signature": {others + c.theirs}, "Webhook-Timestamp": {c.time}, "Webhook-Id": {"id"},
			}
			if a, b := custom.Verify(header, []byte(c.body)), standard.Verify(header, []byte(c.body)); (a == nil) != c.want || (b == nil) != c.want {
				t.Errorf("%q with %q gives %v and %v", c.body, header, a, b)
			}
		}
	})
}
