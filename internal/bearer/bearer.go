// Package bearer checks the fixed tokens that other systems call emas with.
package bearer

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"slices"
	"strings"
)

// Matches reports whether the Authorization header holds one of the secrets,
// after "Bearer " or, as Okta sends it, alone.
func Matches(h http.Header, secrets ...string) bool {
	presented := digest(h.Get("Authorization"))
	return slices.ContainsFunc(secrets, func(secret string) bool {
		return secret != "" && subtle.ConstantTimeCompare(presented, digest(secret)) == 1
	})
}

// digest gives every token one length, so that comparing tells nothing about it.
func digest(value string) []byte {
	if scheme, token, ok := strings.Cut(value, " "); ok && strings.EqualFold(scheme, "Bearer") {
		value = token
	}
	sum := sha256.Sum256([]byte(value))
	return sum[:]
}
