package audit

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"strconv"
	"time"
)

// Every line ends with ,"seq":N,"chain":"HEX"}. HEX is the first half of the
// SHA-256 of the HEX before it, followed by this line up to the end of N.
const (
	seqField   = `,"seq":`
	chainField = `,"chain":"`
	lineEnd    = `"}`
	hashWidth  = 32
	// maxLine is far above any event, and bounds what a reader holds.
	maxLine = 16 << 20
)

// A link is a line's place in the chain.
type link struct {
	seq  uint64
	hash [hashWidth]byte // in hex
}

// origin comes before the first line.
var origin = link{hash: [hashWidth]byte(bytes.Repeat([]byte("0"), hashWidth))}

// next returns the link of the line with that body.
func (l link) next(body []byte) link {
	h := sha256.New()
	h.Write(l.hash[:])
	h.Write(body)
	var sum [sha256.Size]byte
	l.seq++
	hex.Encode(l.hash[:], h.Sum(sum[:0])[:hashWidth/2])
	return l
}

// extend turns the JSON object that runs from start to the end of b into the next line.
func (l *link) extend(b *bytes.Buffer, start int) {
	b.Truncate(b.Len() - len("}"))
	b.WriteString(seqField)
	b.Write(strconv.AppendUint(b.AvailableBuffer(), l.seq+1, 10))
	*l = l.next(b.Bytes()[start:])
	b.WriteString(chainField)
	b.Write(l.hash[:])
	b.WriteString(lineEnd + "\n")
}

// parseLine returns the link that a line claims, and the part of it that is hashed.
func parseLine(line []byte) (l link, body []byte, ok bool) {
	rest, ok := bytes.CutSuffix(line, []byte(lineEnd))
	if !ok || len(rest) < hashWidth {
		return l, nil, false
	}
	copy(l.hash[:], rest[len(rest)-hashWidth:])
	body, ok = bytes.CutSuffix(rest[:len(rest)-hashWidth], []byte(chainField))
	at := bytes.LastIndex(body, []byte(seqField))
	if !ok || at < 0 {
		return l, nil, false
	}
	seq, err := strconv.ParseUint(string(body[at+len(seqField):]), 10, 63)
	l.seq = seq
	return l, body, err == nil && seq > 0
}

// A checkpointLine vouches for every line before it. An event starts with its
// time, so no text in one can pass for the start of a checkpoint.
type checkpointLine struct {
	Type   string    `json:"type"`
	Time   time.Time `json:"time"`
	Reason string    `json:"reason"`
	Signed string    `json:"signed"` // a JWS of a checkpoint
}

const (
	checkpointEvent = "audit.checkpoint"
	checkpointStart = `{"type":"` + checkpointEvent + `"`
	// checkpointType is the typ header, so that no checkpoint passes for a token.
	checkpointType = "emas-checkpoint+jwt"
)

// A checkpoint is what is signed: the link of the line before.
type checkpoint struct {
	Seq    uint64    `json:"seq"`
	Chain  string    `json:"chain"`
	Time   time.Time `json:"time"`
	Reason string    `json:"reason"`
}

// The reasons for a checkpoint.
const (
	started   = "start"
	recovered = "recovery" // a start when the file did not end with a stop
	periodic  = "periodic"
	rotated   = "rotation"     // ends a file
	continued = "continuation" // begins the next
	stopped   = "stop"
)
