package trust

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/emas/emas/internal/assertion"
	"github.com/emas/emas/internal/jwks"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// Platforms hand a workload the same JWT until it is renewed, so it is not
// single-use. Instead it must be addressed to emas alone and expire within this.
const workloadLifetime = 24 * time.Hour

// Workload checks that a JWT, whose standard claims are given, is the
// workload's. An error is [ErrUnavailable], or tells an admin what is wrong.
func (v *Verifier) Workload(ctx context.Context, w *policyv1.Workload, t *jwks.Token, standard *jwt.Claims) error {
	platform := v.platforms[w.Issuer]
	if platform == nil {
		return fmt.Errorf("%w: %s is not in workload_issuers", ErrUnavailable, w.Issuer)
	}
	if standard.Issuer != platform.Issuer {
		return fmt.Errorf("the JWT's iss is %.200q, not %q", standard.Issuer, platform.Issuer)
	}
	if err := v.verify(ctx, platform.Issuer, platform.JwksUri, t); err != nil {
		return err
	}
	if err := errors.Join(assertion.CheckAudience(standard, v.audience), assertion.CheckTimes(standard, workloadLifetime)); err != nil {
		return err
	}
	var claims map[string]jsontext.Value
	if err := json.Unmarshal(t.Unverified(), &claims); err != nil {
		return err
	}
	for name, want := range w.Claims {
		var got *string
		if json.Unmarshal(claims[name], &got) != nil || got == nil || *got != want {
			return fmt.Errorf("the JWT's %s is %.200s, not %q", name, claims[name], want)
		}
	}
	return nil
}
