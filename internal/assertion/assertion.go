// Package assertion checks the standard claims of a short-lived JWT that
// another party addresses to emas, and can let each be used only once.
package assertion

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/emas/emas/internal/store"
)

const (
	// Leeway is how far the other party's clock may be from ours.
	Leeway = time.Minute
	// MaxLifetime bounds how long a used assertion has to be remembered.
	MaxLifetime = time.Hour
)

// Check requires a jti, a sub, one audience out of those given, and times that
// hold now. Its errors are for admins.
func Check(c *jwt.Claims, audiences ...string) error {
	if c.ID == "" || c.Subject == "" {
		return errors.New("the assertion lacks jti or sub")
	}
	return errors.Join(CheckAudience(c, audiences...), CheckTimes(c, MaxLifetime))
}

// CheckAudience requires a single audience, so that no other recipient can present the JWT here.
func CheckAudience(c *jwt.Claims, audiences ...string) error {
	if len(c.Audience) != 1 || !slices.Contains(audiences, c.Audience[0]) {
		return fmt.Errorf("the assertion's aud is %.200q, but must be %q and nothing else", strings.Join(c.Audience, ", "), audiences[0])
	}
	return nil
}

// CheckTimes requires an exp that is still to come, but within longest, and no
// nbf or iat in the future.
func CheckTimes(c *jwt.Claims, longest time.Duration) error {
	now := time.Now()
	switch {
	case c.Expiry == nil:
		return errors.New("the assertion has no exp")
	case now.Add(-Leeway).After(c.Expiry.Time()):
		return errors.New("the assertion has expired")
	case c.Expiry.Time().After(now.Add(longest + Leeway)):
		return fmt.Errorf("the assertion's exp is more than %v away", longest)
	case c.NotBefore.Time().After(now.Add(Leeway)) || c.IssuedAt.Time().After(now.Add(Leeway)):
		return errors.New("the assertion's nbf or iat is in the future; check the clocks")
	}
	return nil
}

// ErrReplayed means that an assertion has been used before.
var ErrReplayed = errors.New("the assertion has been used before")

const spent store.Table[struct{}] = "spent"

// Spend marks an assertion that passed [Check] as used, or returns [ErrReplayed].
func Spend(tx *store.Tx, c *jwt.Claims) error {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q%q", c.Issuer, c.ID))
	id := base64.RawURLEncoding.EncodeToString(sum[:])
	if _, err := spent.Get(tx, id); err == nil {
		return ErrReplayed
	} else if !errors.Is(err, store.ErrNotFound) {
		return err
	}
	return spent.Put(tx, id, &struct{}{}, c.Expiry.Time().Add(2*Leeway))
}
