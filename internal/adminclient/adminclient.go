// Package adminclient calls the admin API.
package adminclient

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"

	"connectrpc.com/connect"

	"github.com/emas/emas/internal/config"
	"github.com/emas/emas/internal/problem"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
	"github.com/emas/emas/proto/emas/admin/v1/adminv1connect"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

// A Client has every RPC as a method.
type Client struct {
	adminv1connect.AdminServiceClient
	adminv1connect.GrantServiceClient
	adminv1connect.PolicyServiceClient
	adminv1connect.OverviewServiceClient
	adminv1connect.PeopleServiceClient
	adminv1connect.ClientServiceClient
	adminv1connect.ServerServiceClient
	adminv1connect.AuditServiceClient
	adminv1connect.ProviderServiceClient
	adminv1connect.OffboardingServiceClient
	adminv1connect.CustodyServiceClient
	adminv1connect.ContractServiceClient
	adminv1connect.EvidenceServiceClient
}

// New returns a client of the API at baseURL.
func New(baseURL, token string, transport http.RoundTripper) *Client {
	return newClient(baseURL, transport, fixed(token))
}

func newClient(baseURL string, transport http.RoundTripper, token tokenSource) *Client {
	h := &http.Client{Transport: bearer{token, timeLimited{transport}}, CheckRedirect: noRedirects}
	return &Client{
		adminv1connect.NewAdminServiceClient(h, baseURL),
		adminv1connect.NewGrantServiceClient(h, baseURL),
		adminv1connect.NewPolicyServiceClient(h, baseURL),
		adminv1connect.NewOverviewServiceClient(h, baseURL),
		adminv1connect.NewPeopleServiceClient(h, baseURL),
		adminv1connect.NewClientServiceClient(h, baseURL),
		adminv1connect.NewServerServiceClient(h, baseURL),
		adminv1connect.NewAuditServiceClient(h, baseURL),
		adminv1connect.NewProviderServiceClient(h, baseURL),
		adminv1connect.NewOffboardingServiceClient(h, baseURL),
		adminv1connect.NewCustodyServiceClient(h, baseURL),
		adminv1connect.NewContractServiceClient(h, baseURL),
		adminv1connect.NewEvidenceServiceClient(h, baseURL),
	}
}

func noRedirects(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

// Local returns a client of the server that runs on this machine with cfg,
// using the break-glass token.
func Local(cfg *configv1.Config) (*Client, error) {
	file := config.AdminTokenFile(cfg)
	token, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no %s; `emas serve` writes it when it first starts, and from another machine use `emas login`", file)
	} else if err != nil {
		return nil, fmt.Errorf("%w; run this as the user that emas runs as, or use `emas login`", err)
	}
	host, port, err := net.SplitHostPort(cfg.AdminListen)
	if err != nil {
		return nil, fmt.Errorf("admin_listen: %w", err)
	}
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	scheme, transport := "http://", &http.Transport{}
	if config.AdminUsesTLS(cfg) {
		issuer, urlErr := url.Parse(cfg.Issuer)
		roots, rootsErr := config.RootCAs(cfg)
		if err := errors.Join(urlErr, rootsErr); err != nil {
			return nil, err
		}
		scheme, transport.TLSClientConfig = "https://", &tls.Config{ServerName: issuer.Hostname(), RootCAs: roots}
	}
	return New(scheme+net.JoinHostPort(host, port), strings.TrimSpace(string(token)), transport), nil
}

// Problems returns the [problem.List] in an RPC's error, or else the error itself.
func Problems(err error) error {
	rpc, ok := errors.AsType[*connect.Error](err)
	if !ok {
		return err
	}
	for _, detail := range rpc.Details() {
		value, _ := detail.Value() // a detail that cannot be read is not ours
		if sent, ok := value.(*adminv1.Problems); ok {
			return ProblemList(sent.Problems)
		}
	}
	return err
}

// ProblemList returns the problems that the API sent.
func ProblemList(sent []*adminv1.Problem) (problems problem.List) {
	for _, p := range sent {
		problems.Add(p.Path, p.Message)
	}
	return problems
}
