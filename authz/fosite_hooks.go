package authz

import (
	"context"
	"errors"
	"net/url"
	"time"

	"github.com/ory/fosite"

	"github.com/emas/emas/internal/grant"
)

// hooks is fosite's storage and token strategies. One grant record stands for
// all the rows that fosite expects, so many hooks have nothing to do.
type hooks struct{}

func (hooks) GetClient(ctx context.Context, _ string) (fosite.Client, error) {
	return clientFrom(ctx), nil
}

// At the authorization endpoint, the hooks fill in a new grant.

type approvalKey struct{}

type approval struct {
	grant *grant.Grant
	code  string
}

func approvalFrom(ctx context.Context) *approval { return ctx.Value(approvalKey{}).(*approval) }

func (hooks) GenerateAuthorizeCode(ctx context.Context, _ fosite.Requester) (code, signature string, err error) {
	return approvalFrom(ctx).code, "", nil
}

func (hooks) CreateAuthorizeCodeSession(ctx context.Context, _ string, r fosite.Requester) error {
	approvalFrom(ctx).grant.RedirectURI = r.GetRequestForm().Get("redirect_uri")
	return nil
}

func (hooks) CreatePKCERequestSession(ctx context.Context, _ string, r fosite.Requester) error {
	approvalFrom(ctx).grant.Challenge = r.GetRequestForm().Get("code_challenge")
	return nil
}

// At the token endpoint, they read and change the grant that was presented.

type exchangeKey struct{}

func exchangeFrom(ctx context.Context) *exchange { return ctx.Value(exchangeKey{}).(*exchange) }

// stored returns the request that the presented grant came from.
func stored(ctx context.Context) fosite.Requester {
	x := exchangeFrom(ctx)
	g := x.presented.Grant
	r := &fosite.Request{ID: g.ID, Client: x.client, Session: noSession{}}
	if x.presented.IsCode() {
		r.Form = url.Values{"code_challenge": {g.Challenge}, "code_challenge_method": {"S256"}}
		// OAuth 2.1 lets a client leave it out, since PKCE does its job.
		if x.form.Has("redirect_uri") {
			r.Form.Set("redirect_uri", g.RedirectURI)
		}
	}
	return r
}

func storedUnlessSpent(ctx context.Context, spent error) (fosite.Requester, error) {
	if x := exchangeFrom(ctx); x.Grants.Spent(x.presented) {
		return stored(ctx), spent
	}
	return stored(ctx), nil
}

func (hooks) GetPKCERequestSession(ctx context.Context, _ string, _ fosite.Session) (fosite.Requester, error) {
	return stored(ctx), nil
}

func (hooks) GetAuthorizeCodeSession(ctx context.Context, _ string, _ fosite.Session) (fosite.Requester, error) {
	return storedUnlessSpent(ctx, fosite.ErrInvalidatedAuthorizeCode)
}

func (hooks) GetRefreshTokenSession(ctx context.Context, _ string, _ fosite.Session) (fosite.Requester, error) {
	return storedUnlessSpent(ctx, fosite.ErrInactiveToken)
}

// RevokeRefreshToken is fosite's answer to a replay. Ending the grant ends its access tokens too.
func (hooks) RevokeRefreshToken(ctx context.Context, _ string) error {
	return exchangeFrom(ctx).endForReplay()
}

func (hooks) GenerateAccessToken(ctx context.Context, _ fosite.Requester) (token, signature string, err error) {
	return exchangeFrom(ctx).access.Token, "", nil
}

func (hooks) GenerateRefreshToken(ctx context.Context, _ fosite.Requester) (token, signature string, err error) {
	x := exchangeFrom(ctx)
	return x.presented.Successor(x.state), "", nil
}

func (h hooks) InvalidateAuthorizeCodeSession(ctx context.Context, _ string) error {
	return h.RotateRefreshToken(ctx, "", "")
}

func (hooks) RotateRefreshToken(ctx context.Context, _, _ string) error {
	return exchangeFrom(ctx).rotate()
}

// grant.Service.Present has already checked the MAC and the expiry.

func (hooks) AuthorizeCodeSignature(context.Context, string) string                 { return "" }
func (hooks) RefreshTokenSignature(context.Context, string) string                  { return "" }
func (hooks) ValidateAuthorizeCode(context.Context, fosite.Requester, string) error { return nil }
func (hooks) ValidateRefreshToken(context.Context, fosite.Requester, string) error  { return nil }

// Tokens and challenges have no rows of their own.

func (hooks) CreateAccessTokenSession(context.Context, string, fosite.Requester) error { return nil }
func (hooks) RevokeAccessToken(context.Context, string) error                          { return nil }
func (hooks) DeletePKCERequestSession(context.Context, string) error                   { return nil }
func (hooks) DeleteRefreshTokenSession(context.Context, string) error                  { return nil }
func (hooks) CreateRefreshTokenSession(context.Context, string, string, fosite.Requester) error {
	return nil
}

// These serve parts of fosite that emas does not use, and fail if they are ever reached.

func (hooks) AccessTokenSignature(context.Context, string) string    { return "" }
func (hooks) DeleteAccessTokenSession(context.Context, string) error { return errors.ErrUnsupported }
func (hooks) ClientAssertionJWTValid(context.Context, string) error  { return errors.ErrUnsupported }
func (hooks) SetClientAssertionJWT(context.Context, string, time.Time) error {
	return errors.ErrUnsupported
}

func (hooks) ValidateAccessToken(context.Context, fosite.Requester, string) error {
	return errors.ErrUnsupported
}

func (hooks) GetAccessTokenSession(context.Context, string, fosite.Session) (fosite.Requester, error) {
	return nil, errors.ErrUnsupported
}
