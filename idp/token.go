package idp

import (
	"context"
	"crypto"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
)

// maxIDTokenSize leaves room for 1,000 groups with 255-character names.
const maxIDTokenSize = 384 << 10

var signatureAlgorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512,
	jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
}

// requestToken posts a grant of any type to the token endpoint, as emas.
func (p *Provider) requestToken(ctx context.Context, form url.Values) (*oauth2.Token, error) {
	m, err := p.metadata.get(ctx)
	if err != nil {
		return nil, err
	}
	if p.certificate != nil {
		assertion, err := p.clientAssertion(m.TokenURL)
		if err != nil {
			return nil, fmt.Errorf("%w: signing with client_certificate: %w", ErrUnavailable, err)
		}
		form.Set("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer")
		form.Set("client_assertion", assertion)
	}
	// This config lets the form choose the grant type, and is the only one in
	// x/oauth2 that can add a scope or an assertion to a refresh.
	request := clientcredentials.Config{
		ClientID:       p.cfg.ClientId,
		ClientSecret:   p.cfg.ClientSecret,
		TokenURL:       m.TokenURL,
		AuthStyle:      p.authStyle(m),
		EndpointParams: form,
	}
	token, err := request.Token(oidc.ClientContext(ctx, p.token.client))
	if err != nil {
		return nil, p.tokenError(err, form)
	}
	return token, nil
}

// authStyle is never left for x/oauth2 to guess, because it guesses by sending
// a refused request again, and codes and refresh tokens work once.
func (p *Provider) authStyle(m *metadata) oauth2.AuthStyle {
	onlyPost := slices.Contains(m.AuthMethods, "client_secret_post") && !slices.Contains(m.AuthMethods, "client_secret_basic")
	if p.cfg.Type == typeEntra || onlyPost {
		return oauth2.AuthStyleInParams
	}
	return oauth2.AuthStyleInHeader
}

func (p *Provider) tokenError(err error, form url.Values) error {
	answer, ok := errors.AsType[*oauth2.RetrieveError](err)
	if !ok {
		return fmt.Errorf("%w: %s: %w", ErrUnavailable, p.token.name, err)
	}
	if status := answer.Response.StatusCode; status >= http.StatusInternalServerError || answer.ErrorCode == "" {
		return fmt.Errorf("%w: %s: %w", ErrUnavailable, p.token.name, &statusError{status: status})
	}
	secrets := []string{p.cfg.ClientSecret, form.Get("client_assertion"), form.Get("refresh_token"), form.Get("code"), form.Get("code_verifier")}
	refusal := oauthError{code: answer.ErrorCode, description: redact(answer.ErrorDescription, secrets...)}
	if p.cfg.Type == typeEntra {
		refusal.entra = findEntraCode(answer.Body, answer.ErrorDescription)
	}
	outcome := refusal.outcome()
	switch grant := form.Get("grant_type"); {
	case grant == "client_credentials":
		outcome = ErrUnavailable // no person is involved
	case grant == "authorization_code" && !errors.Is(outcome, ErrUnavailable):
		outcome = ErrRefused // there is no sign-in to end yet, and no known person
	}
	return fmt.Errorf("%w: %s", outcome, refusal)
}

// verifyIDToken returns the claims of an ID token that the provider made for
// emas. The nonce is the caller's to check.
func (p *Provider) verifyIDToken(ctx context.Context, raw string) (claims, error) {
	if len(raw) > maxIDTokenSize {
		return nil, fmt.Errorf("%w: the ID token is larger than 384 KiB; filter the groups that the provider sends", ErrRefused)
	}
	jws, err := jose.ParseSignedCompact(raw, signatureAlgorithms)
	if err != nil {
		return nil, fmt.Errorf("%w: the ID token is not a JWT signed with a public-key algorithm; set the provider to RS256", ErrRefused)
	}
	// The key is found first because the verifier flattens a key set's errors.
	key, err := p.keys.signer(ctx, jws)
	if errors.Is(err, ErrRefused) && p.cfg.Type == typeEntra && !p.cfg.CustomSigningKey {
		return nil, fmt.Errorf("%w; if the application has its own signing key, set custom_signing_key: true", err)
	}
	if err != nil {
		return nil, err
	}
	verifier := oidc.NewVerifier(p.cfg.Issuer, &oidc.StaticKeySet{PublicKeys: []crypto.PublicKey{key.Key}}, &oidc.Config{
		ClientID:             p.cfg.ClientId,
		SupportedSigningAlgs: []string{jws.Signatures[0].Header.Algorithm},
		Now:                  p.now,
	})
	token, err := verifier.Verify(ctx, raw)
	if _, expired := errors.AsType[*oidc.TokenExpiredError](err); expired {
		return nil, fmt.Errorf("%w: the ID token has expired; check this server's clock", ErrRefused)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: the ID token: %s", ErrRefused, clip(err.Error()))
	}
	var payload jsontext.Value
	var c claims
	if token.Claims(&payload) != nil || json.Unmarshal(payload, &c) != nil {
		return nil, fmt.Errorf("%w: the ID token repeats a claim or is not valid JSON", ErrRefused)
	}
	switch {
	case (c.has("azp") || len(token.Audience) > 1) && c.text("azp") != p.cfg.ClientId:
		return nil, fmt.Errorf("%w: the ID token was issued to another client (azp %q)", ErrRefused, clip(c.text("azp")))
	case p.cfg.Type == typeEntra && c.text("tid") != p.tenant:
		return nil, fmt.Errorf("%w: the ID token is from tenant %q, not %s", ErrRefused, clip(c.text("tid")), p.tenant)
	case p.subject(c) == "" || len(p.subject(c)) > maxSubjectSize:
		return nil, fmt.Errorf("%w: the ID token has no usable %s claim", ErrRefused, p.subjectClaim())
	}
	return c, nil
}
