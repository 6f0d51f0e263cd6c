// Package report answers the seven questions of a security review from emas's
// records. What emas cannot know is "no evidence", and never a pass.
package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/emas/emas/internal/check"
	"github.com/emas/emas/internal/finding"
	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/receipt"
	"github.com/emas/emas/internal/registry"
	"github.com/emas/emas/internal/usage"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

// Receipts is how many of the latest a report looks at.
const Receipts = 200

// Facts is all that is known of one server.
type Facts struct {
	Now            time.Time
	Server         *policy.Server
	Lifetime       time.Duration // of its access tokens
	Approved, Seen registry.Contract
	Checked        finding.List
	Usage          *usage.Server
	Offboardings   []receipt.Offboarding // newest first
}

var questions = []struct {
	title, question string
	answer          func(*answer)
}{
	{"Register", "What is it, and where does it run?", (*answer).register},
	{"Tokens", "Does it take only its own tokens?", (*answer).tokens},
	{"Reach", "How much can a token do, and who can take it away?", (*answer).reach},
	{"Tool calls", "Can tool calls be seen and controlled?", (*answer).toolCalls},
	{"Handles", "What does a state handle prove?", (*answer).handles},
	{"Deprecations", "What breaks when deprecated features go?", (*answer).deprecations},
	{"Approvals", "Who approves risky calls?", (*answer).approvals},
}

// Review answers the questions.
func (f *Facts) Review() *adminv1.ServerReview {
	review := &adminv1.ServerReview{Name: f.Server.Name, Resource: f.Server.Resource}
	for _, q := range questions {
		a := &answer{Facts: f}
		q.answer(a)
		review.Answers = append(review.Answers, &adminv1.ReviewAnswer{Title: q.title, Question: q.question, Status: a.Weakest(), Findings: a.List})
	}
	return review
}

type answer struct {
	*Facts
	finding.List
}

func (a *answer) recorded(topic, detail string) {
	a.Add(time.Time{}, topic, finding.Recorded, detail, "")
}

func (a *answer) unknown(topic, detail, fix string) {
	a.Add(time.Time{}, topic, finding.NoEvidence, detail, fix)
}

// checked repeats what the latest check found.
func (a *answer) checked(topics ...string) {
	switch {
	case a.Server.External != nil:
		a.unknown("check", "a third party's server cannot be probed", "ask the third party")
	case a.Checked == nil:
		a.unknown("check", "the server has not been checked", "run `emas check "+a.Server.Name+"`")
	}
	for _, topic := range topics {
		if f := a.Checked.About(topic); f != nil {
			a.List = append(a.List, f)
		}
	}
}

// day reads one that policy has checked. None gives the zero time.
func day(text string) time.Time {
	t, _ := time.Parse(time.DateOnly, text)
	return t
}

// inWords spells a length of time in the largest unit that it has a whole number of.
func inWords(d time.Duration) string {
	count, unit := d/time.Second, "second"
	if d%time.Hour == 0 {
		count, unit = d/time.Hour, "hour"
	} else if d%time.Minute == 0 {
		count, unit = d/time.Minute, "minute"
	}
	if count != 1 {
		unit += "s"
	}
	return fmt.Sprintf("%d %s", count, unit)
}

func (a *answer) attested(topic, missing string) {
	before := len(a.List)
	for _, word := range a.Server.Register.GetAttestations() {
		if word.Topic == topic {
			a.Add(day(word.Date), topic, finding.Attested, word.By+" attests: "+word.Statement, "")
		}
	}
	if len(a.List) == before {
		a.unknown(topic, "nobody has attested "+missing, "add an attestation with the topic "+topic+" to the register")
	}
}

func (a *answer) register() {
	r := a.Server.Register
	var missing []string
	for _, field := range [][2]string{
		{"owner", r.GetOwner()}, {"class", r.GetClass()}, {"source", r.GetSource()}, {"version", r.GetVersion()}, {"transport", r.GetTransport()},
		{"execution_identity", r.GetExecutionIdentity()}, {"data", strings.Join(r.GetData(), ", ")}, {"reviewed", r.GetReviewed()},
	} {
		if field[1] == "" {
			missing = append(missing, field[0])
		} else {
			a.Add(day(r.GetReviewed()), field[0], finding.Attested, field[1], "")
		}
	}
	if len(missing) > 0 {
		a.unknown("register", "the register lacks "+strings.Join(missing, ", "), "fill in the server's register in the policy")
	}
}

func (a *answer) tokens() {
	a.checked("authentication", "challenge", "metadata", "issuer", "valid_token", "signature", "audience", "expiry")
}

func (a *answer) handles() {
	a.attested("handles", "that handles and task ids are bound to their user")
}

func (a *answer) deprecations() {
	// What guards have seen since the check overrules it.
	seen := check.Observed(a.Usage.Features)
	a.checked("revisions")
	for _, feature := range policy.DeprecatedFeatures {
		f, name, planned := cmp.Or(seen.About(feature), a.Checked.About(feature)), finding.Label(feature), false
		if f != nil {
			a.List = append(a.List, f)
		}
		for _, word := range a.Server.Register.GetAttestations() {
			if word.Feature != feature {
				continue
			}
			planned = true
			a.Add(day(word.Date), "migration", finding.Attested, fmt.Sprintf("%s will move off %s by %s: %s", word.By, name, word.Due, word.Statement), "")
			if f.GetStatus() == finding.Warn && f.Time.AsTime().After(day(word.Due).AddDate(0, 0, 1)) {
				a.Add(f.Time.AsTime(), "migration", finding.Fail, name+" was still in use after "+word.Due, "finish the migration, or attest a new day")
			}
		}
		if f.GetStatus() == finding.Warn && !planned {
			a.unknown("migration", "nobody has said who moves off "+name+", or by when", "add an attestation with the topic migration to the register")
		}
	}
}

func (a *answer) approvals() {
	for _, scope := range a.Server.Scopes {
		var demands []string
		if scope.MaxAge != nil {
			demands = append(demands, "needs a sign-in within "+inWords(scope.MaxAge.AsDuration()))
		}
		if methods := slices.Concat(scope.Acr, scope.Amr); len(methods) > 0 {
			demands = append(demands, "needs the assurance "+strings.Join(methods, ", "))
		}
		if len(scope.Labels) > 0 {
			demands = append(demands, "is labelled "+strings.Join(scope.Labels, ", "))
		}
		if len(demands) > 0 {
			a.recorded("scope", scope.Name+" "+strings.Join(demands, "; "))
		}
	}
	a.attested("approvals", "which calls need whose approval")
	a.attested("evaluation", "how it fared in an evaluation")
}
