package keys

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"errors"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/emas/emas/internal/token"
)

// A pair stays published this long after its last signature: the longest life
// of a token, the hour that a call under way may run past it, and slack for clocks.
const linger = token.MaxLifetime + 2*time.Hour

// A Schedule says when signing keys rotate.
type Schedule struct {
	Every time.Duration // how long a pair signs
	Ahead time.Duration // how long it is published first
}

// publishedUntil is zero for the newest pair, which has no end yet.
func (s *storedRing) publishedUntil(i int) time.Time {
	if i == len(s.Pairs)-1 {
		return time.Time{}
	}
	return s.Pairs[i+1].From.Add(linger)
}

// A Draft is a ring that is being changed.
type Draft struct {
	UnderNext bool // as in [Ring]

	stored storedRing
}

// Generate returns a new ring, sealed under the master key.
func Generate(master *Master) ([]byte, error) {
	d := &Draft{}
	d.ReplaceSecret()
	if err := d.add(time.Now()); err != nil {
		return nil, err
	}
	return d.Seal(master)
}

// Draft returns a copy of the ring to change.
func (r *Ring) Draft() *Draft {
	return &Draft{r.UnderNext, storedRing{r.stored.Secret, slices.Clone(r.stored.Pairs), slices.Clone(r.stored.Former)}}
}

// Seal returns the ring as it is stored.
func (d *Draft) Seal(master *Master) ([]byte, error) {
	plain, err := json.Marshal(d.stored)
	if err != nil {
		return nil, err
	}
	return master.seal(plain, d.UnderNext)
}

func (d *Draft) add(from time.Time) error {
	ec, ecErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	rs, rsErr := rsa.GenerateKey(rand.Reader, 2048)
	if err := errors.Join(ecErr, rsErr); err != nil {
		return err
	}
	p := storedPair{From: from}
	p.ES256, ecErr = x509.MarshalPKCS8PrivateKey(ec)
	p.RS256, rsErr = x509.MarshalPKCS8PrivateKey(rs)
	d.stored.Pairs = append(d.stored.Pairs, p)
	return errors.Join(ecErr, rsErr)
}

// Newest returns when the newest pair starts to sign.
func (d *Draft) Newest() time.Time { return d.stored.Pairs[len(d.stored.Pairs)-1].From }

// PublishDue reports whether it is time for [Draft.Publish].
func (d *Draft) PublishDue(s Schedule, now time.Time) bool {
	return now.After(d.Newest().Add(s.Every - s.Ahead))
}

// Publish adds the next pair, unless one is still waiting for its turn.
func (d *Draft) Publish(s Schedule, now time.Time) error {
	if d.stored.signing(now) < len(d.stored.Pairs)-1 {
		return nil
	}
	return d.add(now.Add(s.Ahead))
}

// RetireDue reports whether every token of the oldest pair has expired.
func (d *Draft) RetireDue(now time.Time) bool {
	return len(d.stored.Pairs) > 1 && now.After(d.stored.publishedUntil(0))
}

// Retire destroys the oldest pair's private keys.
func (d *Draft) Retire(now time.Time) error { return d.dropOldest(Retired, now) }

func (d *Draft) dropOldest(state string, now time.Time) error {
	oldest := d.stored.Pairs[0]
	signer, err := parseSigner(oldest.ES256)
	if err != nil {
		return err
	}
	d.stored.Pairs = d.stored.Pairs[1:]
	d.stored.Former = append(d.stored.Former, Key{signer.Public(), state, oldest.From, now})
	return nil
}

// Withdraw replaces every pair at once, the waiting one too, since they leak together.
func (d *Draft) Withdraw(now time.Time) error {
	for len(d.stored.Pairs) > 0 {
		if err := d.dropOldest(Withdrawn, now); err != nil {
			return err
		}
	}
	return d.add(now)
}

// ReplaceSecret makes all that the ring has sealed or vouched for unusable:
// codes, refresh tokens, cookies and the providers' refresh tokens.
func (d *Draft) ReplaceSecret() { d.stored.Secret = NewSecret() }
