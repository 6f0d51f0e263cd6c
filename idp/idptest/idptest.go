// Package idptest is a sample identity provider, for the demo and for tests. It
// can stand in for a plain OpenID provider, for Okta or for Microsoft Entra ID
// with Graph, as their documentation describes them.
//
// It enforces PKCE, redirects, client authentication and single-use codes, but
// asks nobody for a password, so it listens on loopback only.
package idptest

import (
	"cmp"
	"crypto/rand"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/google/uuid"

	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

// A Flavor is the product to imitate.
type Flavor string

// The flavors are spelled like the types in emas.yaml.
const (
	OIDC  Flavor = "oidc"
	Okta  Flavor = "okta"
	Entra Flavor = "entra"
)

// Options are fixed for the life of an IdP, apart from Users and Behavior.
type Options struct {
	Flavor   Flavor // default: OIDC
	Users    []User
	Behavior Behavior

	CustomServer     bool // Okta: sign in at a custom authorization server, not the org's
	Certificate      bool // Entra: the client has a certificate, not a secret
	CustomSigningKey bool // Entra: the signing key is published only under ?appid=

	Now func() time.Time // default: time.Now
}

// An IdP is a running identity provider with one registered client. It is safe
// for concurrent use.
type IdP struct {
	opts         Options
	server       *http.Server
	origin       string
	tenant       string
	clientID     string
	clientSecret string
	certificate  *x509.Certificate
	clientPEM    string

	mu            sync.Mutex // held for the whole of each request
	behavior      Behavior
	keys          []signingKey // the last one signs
	redirects     map[string]bool
	accounts      []*account
	signInAs      string
	codes         map[string]*signIn
	accessTokens  map[string]*accessToken
	refreshTokens map[string]*refreshToken
	idTokens      map[string]*signIn
	connections   map[string]string // the client's id at each authorization server
	assertionIDs  map[string]bool
	faults        map[Endpoint]fault
	requests      map[Endpoint]int
}

// Start starts an identity provider on a free loopback port.
func Start(opts Options) (*IdP, error) {
	opts.Flavor = cmp.Or(opts.Flavor, OIDC)
	if opts.Flavor != OIDC && opts.Flavor != Okta && opts.Flavor != Entra {
		return nil, fmt.Errorf("idptest: unknown flavor %q", opts.Flavor)
	}
	if opts.Now == nil {
		opts.Now = time.Now
	}
	p := &IdP{
		opts:          opts,
		clientID:      "emas",
		clientSecret:  rand.Text() + "~+/", // characters that Basic authentication must escape
		behavior:      opts.Behavior,
		keys:          []signingKey{firstKey(opts)},
		redirects:     map[string]bool{},
		codes:         map[string]*signIn{},
		accessTokens:  map[string]*accessToken{},
		refreshTokens: map[string]*refreshToken{},
		idTokens:      map[string]*signIn{},
		connections:   map[string]string{},
		assertionIDs:  map[string]bool{},
		faults:        map[Endpoint]fault{},
		requests:      map[Endpoint]int{},
	}
	switch opts.Flavor {
	case Okta:
		p.clientID = "0oa" + rand.Text()[:17]
	case Entra:
		p.tenant, p.clientID = uuid.NewString(), uuid.NewString()
	}
	if opts.Certificate {
		if err := p.makeClientCertificate(); err != nil {
			return nil, err
		}
	}
	for _, u := range opts.Users {
		p.PutUser(u)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p.origin = "http://" + listener.Addr().String()
	p.server = &http.Server{Handler: p.routes(), ReadTimeout: 10 * time.Second}
	go func() { _ = p.server.Serve(listener) }() // it returns when Close is called
	return p, nil
}

// Close stops the server.
func (p *IdP) Close() { _ = p.server.Close() }

// Issuer returns the issuer of ID tokens.
func (p *IdP) Issuer() string { return p.origin + p.issuerPath() }

// Origin returns the scheme, host and port. It is also the issuer of Okta's org
// server, and the address of Entra's Graph.
func (p *IdP) Origin() string { return p.origin }

// Config returns a configuration with which emas can sign people in here.
func (p *IdP) Config(name string) *configv1.IdentityProvider {
	cfg := &configv1.IdentityProvider{
		Name:             name,
		Type:             string(p.opts.Flavor),
		Issuer:           p.Issuer(),
		ClientId:         p.clientID,
		ClientSecret:     p.clientSecret,
		CustomSigningKey: p.opts.CustomSigningKey,
	}
	if p.opts.Flavor == Entra {
		cfg.GraphUrl = p.origin
	}
	if p.opts.Certificate {
		cfg.ClientSecret, cfg.ClientCertificate = "", p.clientPEM
	}
	return cfg
}

// AllowRedirect registers a redirect URI for the client.
func (p *IdP) AllowRedirect(url string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.redirects[url] = true
}
