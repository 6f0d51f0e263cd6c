package audit

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/emas/emas/internal/token"
)

// A Place is a line of a file, counted from 1.
type Place struct {
	File string `json:"file"`
	Line int    `json:"line"`
}

func (p Place) String() string { return fmt.Sprintf("%s:%d", p.File, p.Line) }

// A Finding is something to say about a line.
type Finding struct {
	Place
	Text string `json:"text"`
}

const mostFindings = 100

// A Report is the outcome of verifying. The lines are intact if it has no faults.
type Report struct {
	Lines       int `json:"lines"`
	Checkpoints int `json:"checkpoints"`
	// SignedUntil is the time of the last good checkpoint, and Unsigned counts the lines after it.
	SignedUntil time.Time `json:"signed_until,omitzero"`
	Unsigned    int       `json:"unsigned"`
	// Each list holds the first hundred.
	Faults []Finding `json:"faults"`
	// Notes mark where lines could be gone without a trace.
	Notes []Finding `json:"notes"`
}

// A Verifier checks the files of one replica, given to it oldest first.
type Verifier struct {
	Keys token.Keys

	report   Report
	at       Place
	last     link
	signedAt Place // of the last checkpoint
	runs     []run // of the chain being read
}

// A run is lines with consecutive numbers. An intact chain is a single run.
type run struct {
	first, last uint64
	at          Place
}

func record(list *[]Finding, at Place, text string) {
	if len(*list) < mostFindings {
		*list = append(*list, Finding{at, text})
	}
}

func (v *Verifier) fault(text string) { record(&v.report.Faults, v.at, text) }
func (v *Verifier) note(text string)  { record(&v.report.Notes, v.at, text) }

// Read checks one more file. Its error is about reading, not about what was read.
func (v *Verifier) Read(name string, file io.Reader) error {
	v.at = Place{File: name}
	lines := bufio.NewScanner(file)
	lines.Buffer(make([]byte, flushSize), maxLine)
	for lines.Scan() {
		v.at.Line++
		v.report.Lines++
		v.report.Unsigned++
		v.check(lines.Bytes())
	}
	if err := lines.Err(); err != nil {
		return fmt.Errorf("read %s after line %d: %w", name, v.at.Line, err)
	}
	return nil
}

func (v *Verifier) check(line []byte) {
	claimed, body, ok := parseLine(line)
	if !ok {
		v.fault("the line is cut short, or is not one that emas wrote")
		return
	}
	var signed *checkpoint
	if isCheckpoint(line) {
		signed = v.open(line)
	}
	before, known := v.place(claimed, signed)
	switch {
	case known && before.next(body) != claimed:
		v.fault("the line has been edited: it does not match its hash, or follow from the line before")
	case known && signed != nil && (signed.Seq != before.seq || signed.Chain != string(before.hash[:])):
		v.fault(fmt.Sprintf("the checkpoint signed other lines: those since %s have been rewritten, with their hashes", cmp.Or(v.signedAt, v.runs[0].at)))
	}
	if v.last = claimed; signed == nil {
		return
	}
	if signed.Reason == recovered && v.report.Checkpoints == 0 && v.report.Unsigned > 1 {
		v.fault("no checkpoint comes before this recovery, so nothing vouches for the lines above")
	} else if signed.Reason == recovered {
		v.note(fmt.Sprintf("emas started here without having stopped cleanly; the %d lines before were not signed when written, so some may be gone or changed", v.report.Unsigned-1))
	}
	v.report.Checkpoints++
	v.report.SignedUntil, v.report.Unsigned, v.signedAt = signed.Time, 0, v.at
}

// isCheckpoint decides for writer and verifier alike, so that no line passes for a clean stop unverified.
func isCheckpoint(line []byte) bool { return bytes.HasPrefix(line, []byte(checkpointStart)) }

// open returns what a checkpoint has signed, or nil if its signature is no good.
func (v *Verifier) open(line []byte) *checkpoint {
	var outer checkpointLine
	var signed checkpoint
	if json.Unmarshal(line, &outer) != nil {
		v.fault("the checkpoint is not JSON")
		return nil
	}
	payload, _, err := v.Keys.Open(checkpointType, outer.Signed)
	if err != nil || json.Unmarshal(payload, &signed) != nil || signed.Reason != outer.Reason || !signed.Time.Equal(outer.Time) {
		v.fault("the checkpoint is forged or edited, or its key is not among those given")
		return nil
	}
	return &signed
}

// place files a line under its run, and returns the link before it if that is known.
func (v *Verifier) place(claimed link, signed *checkpoint) (before link, known bool) {
	switch {
	case len(v.runs) > 0 && claimed.seq == v.last.seq+1:
		v.runs[len(v.runs)-1].last++
		return v.last, true
	case claimed.seq == 1:
		if len(v.runs) > 0 && signed != nil {
			v.endChain()
			v.note("a new chain begins here, so lines could be gone from the end of the one before")
		}
		before, known = origin, true
	case len(v.runs) > 0: // endChain says what is wrong
	case signed != nil && slices.Contains([]string{continued, started, recovered}, signed.Reason):
		v.note(fmt.Sprintf("the chain is checked from seq %d; what came before is in files that were deleted or not given", claimed.seq))
		before.seq, known = signed.Seq, true
		copy(before.hash[:], signed.Chain)
	default:
		v.fault(fmt.Sprintf("lines are missing before this one: no file begins with seq %d", claimed.seq))
	}
	v.runs = append(v.runs, run{claimed.seq, claimed.seq, v.at})
	return before, known
}

// endChain tells lines that were moved from lines that are gone.
func (v *Verifier) endChain() {
	if len(v.runs) == 0 {
		return
	}
	for i, r := range v.runs[1:] {
		if r.first <= v.runs[i].last {
			record(&v.report.Faults, r.at, fmt.Sprintf("the line is out of order or repeated: seq %d follows seq %d", r.first, v.runs[i].last))
		}
	}
	slices.SortFunc(v.runs, func(a, b run) int { return cmp.Compare(a.first, b.first) })
	reached := v.runs[0].last
	for _, r := range v.runs[1:] {
		if r.first > reached+1 {
			record(&v.report.Faults, r.at, fmt.Sprintf("lines are missing before this one: seq %d to %d", reached+1, r.first-1))
		}
		reached = max(reached, r.last)
	}
	v.runs = nil
}

// Finish returns the report on all that has been read.
func (v *Verifier) Finish() Report {
	if v.endChain(); v.report.Checkpoints == 0 {
		v.fault("there is no good checkpoint, so nothing vouches for these lines")
	}
	return v.report
}
