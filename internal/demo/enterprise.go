package demo

import (
	"errors"
	"net/url"

	"github.com/modelcontextprotocol/go-sdk/auth/extauth"

	"github.com/emas/emas/internal/sandbox"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

// consentFree is Enterprise-Managed Authorization: the client signs in at the
// identity provider, gets an ID-JAG there and presents it to emas.
func (t *tour) consentFree() (string, error) {
	secret, err := t.Admin.CreateClientSecret(t.ctx, &adminv1.CreateClientSecretRequest{Name: "managed-agent"})
	if err != nil {
		return "", err
	}
	t.IdP.AllowRedirect(sandbox.LoopbackRedirect)
	t.IdP.Connect(t.Issuer, secret.ClientId)
	browser, atIdP := sandbox.NewBrowser(noor.Subject), t.IdP.Config("corp")
	oauth, err := sandbox.EnterpriseHandler(&extauth.EnterpriseHandlerConfig{
		IdPIssuerURL: t.IdP.Issuer(), IdPCredentials: sandbox.Credentials(atIdP.ClientId, atIdP.ClientSecret),
		MCPAuthServerURL: t.Issuer, MCPCredentials: sandbox.Credentials(secret.ClientId, secret.ClientSecret), MCPResourceURI: t.wiki.URL,
	}, browser)
	if err != nil {
		return "", err
	}
	session, err := sandbox.Connect(t.ctx, t.wiki.URL, oauth)
	if err != nil {
		return "", err
	}
	defer session.Close()
	if issuer, _ := url.Parse(t.Issuer); len(browser.HTTP.Jar.Cookies(issuer)) > 0 {
		return "", errors.New("her browser visited emas")
	}
	result, err := sandbox.CallTool(t.ctx, session, "search_wiki")
	return "an ID-JAG became a token, and " + result, err
}
