package idp

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/go-json-experiment/json"

	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

// personalAccountsTenant holds every personal Microsoft account.
const personalAccountsTenant = "9188040d-6c67-4c5b-b112-36a304b66dad"

var graphByLoginHost = map[string]string{
	"login.microsoftonline.com":        "https://graph.microsoft.com",
	"login.microsoftonline.us":         "https://graph.microsoft.us",
	"login.partner.microsoftonline.cn": "https://microsoftgraph.chinacloudapi.cn",
	"login.chinacloudapi.cn":           "https://microsoftgraph.chinacloudapi.cn",
}

// graphURL returns the origin of Microsoft Graph, or "" if it is unknown.
func graphURL(cfg *configv1.IdentityProvider) string {
	if cfg.GraphUrl != "" {
		return strings.TrimSuffix(cfg.GraphUrl, "/")
	}
	u, err := url.Parse(cfg.Issuer)
	if err != nil {
		return ""
	}
	return graphByLoginHost[u.Host]
}

// entraTenant returns the first segment of the issuer's path.
func entraTenant(issuer string) string {
	u, err := url.Parse(issuer)
	if err != nil {
		return ""
	}
	tenant, _, _ := strings.Cut(strings.TrimPrefix(u.Path, "/"), "/")
	return tenant
}

// An entraCode is what one AADSTS number means. The OAuth error alone is too
// coarse: invalid_grant covers both a leaver and a busy server.
type entraCode struct {
	outcome error
	cure    string
}

var entraCodes = map[int]entraCode{
	50057: {ErrAccountGone, "the account is disabled"},
	50034: {ErrAccountGone, "the account is not in the directory"},
	51004: {ErrAccountGone, "the account is not in the directory"},
	50105: {ErrAccountGone, "assign the person to the application under Enterprise applications"},

	50173:  {ErrSignInEnded, "the person's sessions were revoked"},
	70008:  {ErrSignInEnded, "the sign-in expired"},
	700082: {ErrSignInEnded, "the sign-in expired"},
	70043:  {ErrSignInEnded, "Conditional Access asks for a new sign-in"},
	50076:  {ErrSignInEnded, "the person must sign in with a second factor"},
	50078:  {ErrSignInEnded, "the person must sign in with a second factor"},
	50079:  {ErrSignInEnded, "the person must enrol a second factor"},
	53003:  {ErrSignInEnded, "Conditional Access blocks the person; see the sign-in logs in Entra"},

	70001:   {ErrUnavailable, "enable the application under Enterprise applications"},
	700016:  {ErrUnavailable, "check that client_id is the Application (client) ID, in the issuer's tenant"},
	70002:   {ErrUnavailable, "check the credential under Certificates & secrets"},
	7000215: {ErrUnavailable, "set client_secret to the secret's Value, not its Secret ID"},
	7000222: {ErrUnavailable, "the client secret has expired; make a new one under Certificates & secrets"},
	700027:  {ErrUnavailable, "upload the certificate under Certificates & secrets, and check that it has not expired"},
	50033:   {ErrUnavailable, "the fault is temporary"},
	90006:   {ErrUnavailable, "the fault is temporary"},
	50196:   {ErrUnavailable, "Entra saw too many identical requests, and will recover"},
}

var aadstsPattern = regexp.MustCompile(`^AADSTS(\d+)`)

// findEntraCode reads the AADSTS number from a token response's body, or else
// from the description, which is all that a callback has.
func findEntraCode(body []byte, description string) entraCode {
	var response struct {
		Codes []int `json:"error_codes"`
	}
	if json.Unmarshal(body, &response) == nil {
		for _, number := range response.Codes {
			if code, ok := entraCodes[number]; ok {
				return code
			}
		}
	}
	if match := aadstsPattern.FindStringSubmatch(description); match != nil {
		if number, err := strconv.Atoi(match[1]); err == nil {
			return entraCodes[number]
		}
	}
	return entraCode{}
}

func parseCertificate(pem string) (*tls.Certificate, error) {
	certificate, err := tls.X509KeyPair([]byte(pem), []byte(pem))
	if err != nil {
		return nil, errors.New("is not a certificate and its unencrypted private key; give the PEM text of both, not a file name")
	}
	if key, ok := certificate.PrivateKey.(*rsa.PrivateKey); !ok || key.N.BitLen() < 2048 {
		return nil, errors.New("has a key that Entra does not take; use RSA with 2048 bits or more")
	}
	return &certificate, nil
}

// clientAssertion proves to the token endpoint that emas holds its certificate.
func (p *Provider) clientAssertion(tokenURL string) (string, error) {
	thumbprint := sha256.Sum256(p.certificate.Certificate[0])
	options := new(jose.SignerOptions).WithType("JWT").
		WithHeader("x5t#S256", base64.RawURLEncoding.EncodeToString(thumbprint[:]))
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.PS256, Key: p.certificate.PrivateKey}, options)
	if err != nil {
		return "", err
	}
	now := p.now()
	return jwt.Signed(signer).Claims(jwt.Claims{
		Issuer:    p.cfg.ClientId,
		Subject:   p.cfg.ClientId,
		Audience:  jwt.Audience{tokenURL},
		ID:        rand.Text(),
		IssuedAt:  jwt.NewNumericDate(now),
		NotBefore: jwt.NewNumericDate(now),
		Expiry:    jwt.NewNumericDate(now.Add(5 * time.Minute)),
	}).Serialize()
}
