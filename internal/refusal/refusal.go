// Package refusal is how emas says no. Any other error is our own fault or an
// outage, and is answered as temporary so that nobody is signed out for it.
package refusal

import (
	"errors"
	"fmt"
)

// A Code is an OAuth error code.
type Code string

// The codes that emas answers with.
const (
	InvalidRequest          Code = "invalid_request"
	InvalidClient           Code = "invalid_client"
	InvalidGrant            Code = "invalid_grant"
	InvalidScope            Code = "invalid_scope"
	InvalidTarget           Code = "invalid_target"
	UnauthorizedClient      Code = "unauthorized_client"
	UnsupportedGrantType    Code = "unsupported_grant_type"
	UnsupportedResponseType Code = "unsupported_response_type"
	AccessDenied            Code = "access_denied"
	InteractionRequired     Code = "interaction_required"
	UnmetAuthentication     Code = "unmet_authentication_requirements"
	InvalidDPoPProof        Code = "invalid_dpop_proof"
	InvalidToken            Code = "invalid_token"
	AuthorizationPending    Code = "authorization_pending"
	SlowDown                Code = "slow_down"
	ExpiredToken            Code = "expired_token"
	Unavailable             Code = "temporarily_unavailable"
)

// An Error is a refusal. Neither of its texts may hold a token or a secret.
type Error struct {
	Code   Code
	Public string // for the caller, who may be a stranger
	Detail string // for admins only
}

// Say returns a refusal with words that are safe to show.
func (c Code) Say(public string) *Error { return &Error{Code: c, Public: public} }

// Because returns the refusal with the full reason, for admins.
func (e *Error) Because(detail string) *Error { return &Error{e.Code, e.Public, detail} }

// Under returns the refusal under another code.
func (e *Error) Under(code Code) *Error { return &Error{code, e.Public, e.Detail} }

// Is matches the same refusal, whatever its detail.
func (e *Error) Is(target error) bool {
	other, ok := target.(*Error)
	return ok && other.Code == e.Code && other.Public == e.Public
}

func (e *Error) Error() string {
	if e.Detail == "" {
		return e.Public
	}
	return fmt.Sprintf("%s (%s)", e.Public, e.Detail)
}

// ErrFault stands for any error that is not a refusal.
var ErrFault = Unavailable.Say("emas cannot answer just now. Nothing is wrong with your access; try again shortly.")

// From returns the refusal in err, or else one that calls err temporary.
func From(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	return ErrFault.Because(err.Error())
}

// Final reports whether err is a refusal that trying again will not change.
func Final(err error) bool { return err != nil && From(err).Code != Unavailable }
