package adminclient

import (
	"context"
	"net/http"
)

// A tokenSource returns a token to send. If refused is set, the API has just
// turned that one down, and the source returns another if it can.
type tokenSource func(ctx context.Context, refused string) (string, error)

func fixed(token string) tokenSource {
	return func(context.Context, string) (string, error) { return token, nil }
}

// A CredentialError means that no token could be had, so the API was not asked.
type CredentialError struct{ error }

type bearer struct {
	token tokenSource
	next  http.RoundTripper
}

// RoundTrip tries once more after a 401, since a change of policy can end the
// token of someone who is still an admin. A refused call has done nothing.
func (b bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	token, err := b.token(r.Context(), "")
	if err != nil {
		if r.Body != nil {
			r.Body.Close()
		}
		return nil, CredentialError{err}
	}
	response, err := b.next.RoundTrip(withToken(r, token))
	if err != nil || response.StatusCode != http.StatusUnauthorized {
		return response, err
	}
	fresh, err := b.token(r.Context(), token)
	if err == nil && (fresh == token || r.GetBody == nil) {
		return response, nil
	}
	response.Body.Close()
	if err != nil {
		return nil, CredentialError{err}
	}
	again := withToken(r, fresh)
	if again.Body, err = r.GetBody(); err != nil {
		return nil, err
	}
	return b.next.RoundTrip(again)
}

func withToken(r *http.Request, token string) *http.Request {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+token)
	return r
}
