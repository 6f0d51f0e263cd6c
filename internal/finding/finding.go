// Package finding is the vocabulary of evidence that checks and reports share.
package finding

import (
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

// The statuses of a finding.
const (
	Fail       = "fail"
	Warn       = "warn"
	NoEvidence = "no_evidence"
	Attested   = "attested"
	Recorded   = "recorded"
	Pass       = "pass"
)

// Statuses goes from the weakest to the strongest.
var Statuses = []string{Fail, Warn, NoEvidence, Attested, Recorded, Pass}

var labels = strings.NewReplacer("http_sse", "HTTP+SSE", "_", " ")

// Label returns a status or a topic in words.
func Label(name string) string { return labels.Replace(name) }

// A List is findings in the order that they were made.
type List []*adminv1.Finding

// Add appends a finding. Its time may be zero, and its words may quote a server.
func (l *List) Add(at time.Time, topic, status, detail, fix string) {
	f := &adminv1.Finding{Topic: topic, Status: status, Detail: strings.ToValidUTF8(detail, "\ufffd"), Fix: fix}
	if !at.IsZero() {
		f.Time = timestamppb.New(at)
	}
	*l = append(*l, f)
}

// About returns the finding on a topic, or nil.
func (l List) About(topic string) *adminv1.Finding {
	if i := slices.IndexFunc(l, func(f *adminv1.Finding) bool { return f.Topic == topic }); i >= 0 {
		return l[i]
	}
	return nil
}

// Weakest returns the status that the list as a whole can claim.
func (l List) Weakest() string {
	for _, status := range Statuses {
		if slices.ContainsFunc(l, func(f *adminv1.Finding) bool { return f.Status == status }) {
			return status
		}
	}
	return NoEvidence
}
