package hrevent

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

// A Delivery is what one request says.
type Delivery struct {
	// ID is the same in a retry. It is empty if a retry cannot be told from a second exit.
	ID     string
	Name   string // of its first event
	Events []Event
}

// An Event says that one person leaves or, after all, does not.
type Event struct {
	Returns                     bool
	Email, EmployeeNumber, HRID string
	At, Effective               time.Time // each may be zero
}

// An entry is one person's part of a body.
type entry struct {
	batch          string
	envelope, item *value
}

func (e entry) at(path string) *value {
	if within, ok := strings.CutPrefix(path, e.batch+"."); ok {
		return e.item.at(within)
	}
	return e.envelope.at(path)
}

func (e entry) text(path string) string { return e.at(path).text() }

func (e entry) meets(c *configv1.WebhookCondition) bool {
	text := e.text(c.Field)
	return slices.ContainsFunc(c.Is, func(want string) bool { return strings.EqualFold(want, text) })
}

func (e entry) fails(c *configv1.WebhookCondition) bool { return !e.meets(c) }

// Read returns the leavers and returners in a verified delivery, which may be
// none. Its errors are for the sender, and quote at most a date.
func (s *Sender) Read(header http.Header, body []byte) (*Delivery, error) {
	var root value
	if json.Unmarshal(body, &root, jsontext.AllowInvalidUTF8(true)) != nil || root.fields == nil && root.items == nil {
		return nil, errors.New("the body is not a JSON object or a list of them, or it repeats a key")
	}
	d, p, count := &Delivery{}, s.payload, 0
	for _, envelope := range root.list() {
		for _, item := range envelope.at(p.Batch).list() {
			count++
			e := entry{p.Batch, envelope, item}
			leaves := slices.ContainsFunc(p.Leaves, e.meets)
			if !leaves && !slices.ContainsFunc(p.Returns, e.meets) || slices.ContainsFunc(p.OnlyIf, e.fails) {
				continue
			}
			event, err := s.event(e, leaves)
			if err != nil {
				return nil, fmt.Errorf("entry %d: %w", count, err)
			}
			d.Name, d.Events = cmp.Or(d.Name, e.text(p.Event)), append(d.Events, event)
		}
	}
	d.ID = cmp.Or(root.at(p.Id).text(), s.deliveryID(header, body, d.Events))
	return d, nil
}

func (s *Sender) event(e entry, leaves bool) (event Event, err error) {
	p := s.payload
	event = Event{Returns: !leaves, Email: e.text(p.Email), EmployeeNumber: e.text(p.EmployeeNumber), HRID: e.text(p.HrId), At: s.instant(e.text(p.Time))}
	if event.Email+event.EmployeeNumber+event.HRID == "" {
		paths := slices.DeleteFunc([]string{p.Email, p.EmployeeNumber, p.HrId}, func(path string) bool { return path == "" })
		return event, fmt.Errorf("it names nobody; give %s", strings.Join(paths, " or "))
	}
	effective := e.at(p.EffectiveAt)
	if effective != nil && effective.text() == "" && len(effective.items)+len(effective.fields) > 0 && effective.fields["value"] == nil {
		return event, fmt.Errorf("%s is not text; write it like 2027-01-31", p.EffectiveAt)
	}
	event.Effective, err = s.calendar.Parse(effective.text())
	return event, err
}

// deliveryID uses only what was signed, or a replay could pass for news.
func (s *Sender) deliveryID(header http.Header, body []byte, events []Event) string {
	if id := header.Get(standardwebhooks.HeaderWebhookID); id != "" && (s.kind == typeStandard || s.kind == typeBearer) {
		return id
	}
	digest := sha256.New()
	// With no timestamp in it, the same body may be sent again after a cancellation or a rehire.
	if !slices.ContainsFunc(events, func(e Event) bool { return !e.At.IsZero() }) {
		if s.signature.TimestampHeader == "" {
			return ""
		}
		digest.Write([]byte(header.Get(s.signature.TimestampHeader)))
	}
	digest.Write(body)
	return "sha256:" + hex.EncodeToString(digest.Sum(nil))
}

// instant reads Unix seconds or a date with a time. Anything else is the zero
// time, since a leaver matters more than their place in order.
func (s *Sender) instant(text string) time.Time {
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil {
		return time.Unix(int64(seconds), 0)
	}
	t, _ := s.calendar.Parse(text)
	return t
}
