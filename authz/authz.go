// Package authz serves emas's OAuth endpoints and the pages that people see.
//
// fosite runs the protocol: the shape of requests, PKCE, the binding of a code
// to its redirect, and the reaction to a replay. What a caller may have is
// decided in package grant, and no fosite type leaves this package.
package authz

import (
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"strings"

	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/internal/clients"
	"github.com/emas/emas/internal/directory"
	"github.com/emas/emas/internal/dpop"
	"github.com/emas/emas/internal/grant"
	"github.com/emas/emas/internal/limit"
	"github.com/emas/emas/internal/look"
	"github.com/emas/emas/internal/registry"
	"github.com/emas/emas/internal/store"
	"github.com/emas/emas/internal/token"
	"github.com/emas/emas/internal/trust"
	"github.com/emas/emas/metadata"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

// Services are what the endpoints stand on.
type Services struct {
	Config    *configv1.Config
	Store     *store.Store
	Registry  *registry.Registry
	Directory *directory.Directory
	Clients   *clients.Service
	Grants    *grant.Service
	Audit     *audit.Log
	Trust     *trust.Verifier
}

// A Server is the endpoints of one issuer.
type Server struct {
	Services
	issuer       string
	cookiePrefix string
	oauth        pipelines
	verifier     *token.Verifier
	proofs       dpop.Checker // at userinfo

	signInBytes                     *limit.Budget
	revocations, codeGuesses, polls *limit.Keyed
}

// New returns the endpoints.
func New(services Services) *Server {
	issuer := services.Config.Issuer
	// Browsers share cookies between the ports and paths of a host.
	sum := sha256.Sum256([]byte(issuer))
	cookiePrefix := "emas-" + hex.EncodeToString(sum[:3]) + "-"
	if strings.HasPrefix(issuer, "https:") {
		cookiePrefix = "__Host-" + cookiePrefix
	}
	return &Server{
		Services: services, issuer: issuer, cookiePrefix: cookiePrefix,
		oauth: newPipelines(), verifier: token.NewVerifier(issuer),
		signInBytes: limit.NewBudget(256<<10, 32<<20),
		revocations: limit.New(1, 1000), codeGuesses: limit.New(0.1, 30), polls: limit.New(1.25/pollInterval.Seconds(), 2),
	}
}

// Register adds the endpoints to a mux that is served at the issuer's URL.
func (s *Server) Register(mux *http.ServeMux) {
	mux.Handle(metadata.ServerPath, s.Metadata())
	mux.Handle(metadata.OpenIDPath, s.Metadata())
	mux.Handle(metadata.JWKSPath, s.api(http.MethodGet, s.jwks))
	mux.Handle("/clients/{file}", s.api(http.MethodGet, s.hostedClient))
	mux.Handle(metadata.TokenPath, s.api(http.MethodPost, s.token))
	mux.Handle(metadata.RevokePath, s.api(http.MethodPost, s.revoke))
	mux.Handle(metadata.IntrospectPath, s.api(http.MethodPost, s.introspect))
	mux.Handle(metadata.DevicePath, s.api(http.MethodPost, s.startDevice))
	mux.Handle(metadata.UserinfoPath, s.api(http.MethodGet, s.userinfo))
	mux.Handle("POST "+metadata.UserinfoPath, s.api(http.MethodPost, s.userinfo))
	mux.Handle("/register", s.api(http.MethodPost, register))

	mux.Handle("GET "+metadata.AuthorizePath, s.page(s.authorize))
	mux.Handle("POST "+metadata.AuthorizePath, s.page(s.authorize))
	mux.Handle("GET "+devicePagePath, s.page(s.devicePage))
	mux.Handle("GET /idp/{name}/callback", s.page(s.callback))
	mux.Handle("GET "+directory.TrialPath+"{id}", s.page(s.startTrial))
	mux.Handle("GET "+consentPath, s.page(s.resume))
	mux.Handle("POST "+consentPath, s.page(s.answer))
	mux.Handle("GET "+mePath, s.page(s.me))
	mux.Handle("POST "+disconnectPath, s.page(s.disconnect))
	mux.Handle("POST "+signOutPath, s.page(s.signOut))
	mux.Handle("GET "+meStylePath, look.Stylesheet(style+meStyle))
	mux.Handle("GET /{$}", s.page(s.home))
	mux.Handle("GET "+stylePath, look.Stylesheet(style))
}
