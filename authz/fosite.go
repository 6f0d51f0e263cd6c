package authz

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/ory/fosite"
	"github.com/ory/fosite/handler/oauth2"
	"github.com/ory/fosite/handler/pkce"

	"github.com/emas/emas/internal/clients"
	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/refusal"
)

// pipelines holds a fosite for each grant type that it runs. One for all would
// ask every handler about every request, and each builds a stack trace to decline.
type pipelines struct {
	code, refresh, credentials *fosite.Fosite
}

// newPipelines wires fosite to the request that is under way: its client, storage
// and strategies all come from the context. The endpoints do every read before
// they call it, and commit after it, so none of its hooks waits on the network.
func newPipelines() pipelines {
	config := fosite.Config{
		EnforcePKCE:            true,
		OmitRedirectScopeParam: true,
		RefreshTokenScopes:     []string{}, // few MCP clients ask for offline_access
		// Redirects are vetted when they are registered, and matched before fosite sees them.
		RedirectSecureChecker: func(context.Context, *url.URL) bool { return true },
		ClientAuthenticationStrategy: func(ctx context.Context, _ *http.Request, _ url.Values) (fosite.Client, error) {
			return clientFrom(ctx), nil
		},
		// If these were unset, fosite would set them at first use, with no lock.
		ScopeStrategy:            fosite.ExactScopeStrategy,
		AudienceMatchingStrategy: fosite.ExactAudienceMatchingStrategy,
	}
	var h hooks
	code := &oauth2.AuthorizeExplicitGrantHandler{
		AccessTokenStrategy: h, RefreshTokenStrategy: h, AuthorizeCodeStrategy: h,
		CoreStorage: h, TokenRevocationStorage: h, Config: &config,
	}
	proofKey := &pkce.Handler{AuthorizeCodeStrategy: h, Storage: h, Config: &config}
	config.AuthorizeEndpointHandlers = fosite.AuthorizeEndpointHandlers{code, proofKey}
	with := func(handlers ...fosite.TokenEndpointHandler) *fosite.Fosite {
		own := config
		own.TokenEndpointHandlers = handlers
		return fosite.NewOAuth2Provider(h, &own)
	}
	return pipelines{
		// PKCE comes first, so that only the holder of the verifier can end a grant by replaying its code.
		code:    with(proofKey, code),
		refresh: with(&oauth2.RefreshTokenGrantHandler{AccessTokenStrategy: h, RefreshTokenStrategy: h, TokenRevocationStorage: h, Config: &config}),
		credentials: with(&oauth2.ClientCredentialsGrantHandler{
			HandleHelper: &oauth2.HandleHelper{AccessTokenStrategy: h, AccessTokenStorage: h, Config: &config},
			Config:       &config,
		}),
	}
}

// fositeRequest returns a request that has only the given parameters. fosite
// never sees scopes or resources, which policy decides, nor the parameters of
// features that emas does not offer.
func fositeRequest(form url.Values) *http.Request {
	return &http.Request{Method: http.MethodPost, Form: form, PostForm: form}
}

func only(form url.Values, names ...string) url.Values {
	kept := make(url.Values, len(names))
	for _, name := range names {
		if values, ok := form[name]; ok {
			kept[name] = values
		}
	}
	return kept
}

// fromFosite turns fosite's error into ours. Its hints echo the request and
// tell a spent token from a false one, so only admins get them.
func fromFosite(err error) error {
	e, ok := errors.AsType[*fosite.RFC6749Error](err)
	if !ok {
		return err
	}
	switch code := refusal.Code(e.ErrorField); code {
	case refusal.InvalidGrant:
		return code.Say("The code or refresh token cannot be used, or the code_verifier or redirect_uri is not the one that it was issued for.").Because(e.Reason())
	case refusal.UnsupportedResponseType:
		return code.Say("The response_type must be code.")
	case refusal.InvalidRequest, refusal.UnauthorizedClient:
		return code.Say("The request is not valid.").Because(e.Reason())
	}
	return errors.New(e.ErrorField + ": " + e.Reason() + " " + e.Debug())
}

// A fositeClient is a client as one request may use it.
type fositeClient struct {
	client   *clients.Client
	proven   bool
	redirect string // the one that matched, port and all
}

type clientKey struct{}

func clientFrom(ctx context.Context) *fositeClient { return ctx.Value(clientKey{}).(*fositeClient) }

func (c *fositeClient) into(ctx context.Context) context.Context {
	return context.WithValue(ctx, clientKey{}, c)
}

func (c *fositeClient) GetID() string                      { return c.client.ID }
func (c *fositeClient) IsPublic() bool                     { return !c.proven }
func (c *fositeClient) GetRedirectURIs() []string          { return []string{c.redirect} }
func (c *fositeClient) GetResponseTypes() fosite.Arguments { return fosite.Arguments{"code"} }
func (c *fositeClient) GetHashedSecret() []byte            { return nil }
func (c *fositeClient) GetScopes() fosite.Arguments        { return nil }
func (c *fositeClient) GetAudience() fosite.Arguments      { return nil }

func (c *fositeClient) GetGrantTypes() fosite.Arguments {
	var types fosite.Arguments
	for _, t := range []string{policy.AuthorizationCode, policy.RefreshToken, policy.ClientCredentials} {
		if c.client.MayUse(t) {
			types = append(types, t)
		}
	}
	return types
}

// noSession is fosite's session. Lifetimes and subjects live on the grant.
type noSession struct{}

func (noSession) SetExpiresAt(fosite.TokenType, time.Time) {}
func (noSession) GetExpiresAt(fosite.TokenType) time.Time  { return time.Time{} }
func (noSession) GetUsername() string                      { return "" }
func (noSession) GetSubject() string                       { return "" }
func (s noSession) Clone() fosite.Session                  { return s }
