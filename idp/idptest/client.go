package idptest

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"net/http"
	"net/url"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

func (p *IdP) makeClientCertificate() error {
	key := nextKey().private
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "emas"},
		NotBefore: p.opts.Now().Add(-time.Hour),
		NotAfter:  p.opts.Now().AddDate(1, 0, 0),
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	if err != nil {
		return err
	}
	p.clientPEM = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})) +
		string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}))
	p.certificate, err = x509.ParseCertificate(der)
	return err
}

func (p *IdP) authenticateClient(r *http.Request) *refusal {
	id, secret := r.PostFormValue("client_id"), r.PostFormValue("client_secret")
	if user, password, ok := r.BasicAuth(); ok {
		// A bad escape gives "", which is refused below.
		id, _ = url.QueryUnescape(user)
		secret, _ = url.QueryUnescape(password)
	}
	switch {
	case id != p.clientID:
		return &refusal{"invalid_client", "There is no such client.", 700016}
	case p.certificate != nil && (p.behavior.SecretExpired || !p.acceptAssertion(r)):
		return &refusal{"invalid_client", "The client assertion is not valid.", 700027}
	case p.certificate != nil:
		return nil
	case secret != p.clientSecret:
		return &refusal{"invalid_client", "The client secret is wrong.", 7000215}
	case p.behavior.SecretExpired:
		return &refusal{"invalid_client", "The client secret has expired.", 7000222}
	}
	return nil
}

// acceptAssertion checks a certificate assertion in the form that Entra now
// documents, and spends it.
func (p *IdP) acceptAssertion(r *http.Request) bool {
	if r.PostFormValue("client_assertion_type") != "urn:ietf:params:oauth:client-assertion-type:jwt-bearer" {
		return false
	}
	token, err := jwt.ParseSigned(r.PostFormValue("client_assertion"), []jose.SignatureAlgorithm{jose.PS256})
	if err != nil {
		return false
	}
	thumbprint := sha256.Sum256(p.certificate.Raw)
	var claims jwt.Claims
	valid := token.Headers[0].ExtraHeaders["x5t#S256"] == base64.RawURLEncoding.EncodeToString(thumbprint[:]) &&
		token.Claims(p.certificate.PublicKey, &claims) == nil &&
		claims.Validate(jwt.Expected{
			Issuer:      p.clientID,
			Subject:     p.clientID,
			AnyAudience: jwt.Audience{p.origin + p.paths().token},
			Time:        p.opts.Now(),
		}) == nil &&
		claims.NotBefore != nil && claims.Expiry != nil &&
		claims.Expiry.Time().Sub(claims.NotBefore.Time()) <= 10*time.Minute &&
		claims.ID != "" && !p.assertionIDs[claims.ID]
	if valid {
		p.assertionIDs[claims.ID] = true
	}
	return valid
}
