package idp

import (
	"errors"
	"fmt"
	"strings"
)

var (
	// ErrUnavailable means that there is no answer about the person: the
	// provider is down or busy, or it refuses the credential of emas itself.
	// It is no reason to revoke anyone.
	ErrUnavailable = errors.New("the identity provider is unavailable")

	// ErrRefused means that the provider, or a check of its answer, refused
	// this sign-in.
	ErrRefused = errors.New("the sign-in was refused")

	// ErrSignInEnded means that the provider no longer honours one sign-in.
	// The person's others may be good, and they may sign in again.
	ErrSignInEnded = errors.New("the sign-in has ended at the identity provider")

	// ErrAccountGone means that the account is disabled, deleted or no longer
	// assigned to emas, so all of the person's access should end.
	ErrAccountGone = errors.New("the account is gone from the identity provider")
)

// An oauthError is a refusal in the provider's own words, from its token
// endpoint or in a callback.
type oauthError struct {
	code        string
	description string
	entra       entraCode // zero unless it is one that emas knows
}

func (e oauthError) String() string {
	text := fmt.Sprintf("it answered %q", clip(e.code))
	if e.description != "" {
		text += fmt.Sprintf(" (%q)", clip(e.description))
	}
	if cure := e.cure(); cure != "" {
		text += "; " + cure
	}
	return text
}

func (e oauthError) cure() string {
	if e.entra.cure != "" {
		return e.entra.cure
	}
	switch e.code {
	case "invalid_client":
		return "check client_id, and that the client secret is right and has not expired"
	case "unauthorized_client", "unsupported_grant_type":
		return "allow the application the authorization code and refresh token grants"
	case "invalid_scope":
		return "set scopes to ones that the provider defines"
	case "access_denied":
		return "check that the person is assigned to the application, and that the provider's access policy lets them in"
	}
	return ""
}

// outcome returns the sentinel for a refusal by the token endpoint. Whatever is
// not known to be about the person is taken as our fault.
func (e oauthError) outcome() error {
	if e.entra.outcome != nil {
		return e.entra.outcome
	}
	switch e.code {
	case "invalid_grant", "invalid_scope", "access_denied", "interaction_required", "login_required", "consent_required":
		return ErrSignInEnded
	}
	return ErrUnavailable
}

// clip shortens text that came from outside to one line.
func clip(text string) string {
	const longest = 300
	if end := strings.IndexAny(text, "\r\n"); end >= 0 {
		text = text[:end]
	}
	if len(text) > longest {
		return strings.ToValidUTF8(text[:longest], "") + "..."
	}
	return text
}

// redact removes secrets from text, for providers that quote what they refuse.
func redact(text string, secrets ...string) string {
	for _, secret := range secrets {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "[redacted]")
		}
	}
	return text
}
