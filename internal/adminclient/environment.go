package adminclient

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/textfile"
	"github.com/emas/emas/metadata"
)

// FromEnvironment returns the client that automation has described in
// EMAS_ADMIN_ variables, or nil if none of them is set.
func FromEnvironment() (*Client, error) {
	address, token, id := os.Getenv("EMAS_ADMIN_URL"), os.Getenv("EMAS_ADMIN_TOKEN"), os.Getenv("EMAS_ADMIN_CLIENT_ID")
	if address+token+id == "" {
		return nil, nil
	}
	address, err := secure("EMAS_ADMIN_URL", address)
	switch {
	case err != nil:
		return nil, err
	case (token == "") == (id == ""):
		return nil, errors.New("with EMAS_ADMIN_URL, set one of EMAS_ADMIN_TOKEN and EMAS_ADMIN_CLIENT_ID")
	case token != "":
		return New(address, strings.TrimSpace(token), http.DefaultTransport), nil
	}
	m := &machine{id: id, secret: os.Getenv("EMAS_ADMIN_CLIENT_SECRET"), assertionFile: os.Getenv("EMAS_ADMIN_ASSERTION_FILE")}
	if (m.secret == "") == (m.assertionFile == "") {
		return nil, errors.New("with EMAS_ADMIN_CLIENT_ID, set one of EMAS_ADMIN_CLIENT_SECRET and EMAS_ADMIN_ASSERTION_FILE")
	}
	if m.issuer, err = secure("EMAS_ISSUER", os.Getenv("EMAS_ISSUER")); err != nil {
		return nil, err
	}
	return newClient(address, http.DefaultTransport, m.token), nil
}

// A machine is a client that acts for itself.
type machine struct {
	issuer, id, secret, assertionFile string

	mu     sync.Mutex
	latest *oauth2.Token
}

func (m *machine) token(ctx context.Context, refused string) (_ string, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.latest.Valid() && m.latest.AccessToken != refused {
		return m.latest.AccessToken, nil
	}
	request := clientcredentials.Config{
		ClientID: m.id, ClientSecret: m.secret, TokenURL: m.issuer + metadata.TokenPath, AuthStyle: oauth2.AuthStyleInParams,
		Scopes:         []string{policy.Viewer, policy.Auditor, policy.Offboarder, policy.PolicyEditor, policy.Owner}, // it gets those that it may
		EndpointParams: url.Values{"resource": {m.issuer + policy.AdminPath}},
	}
	if m.assertionFile != "" {
		assertion, err := textfile.Read(m.assertionFile, 1<<20) // each time, since platforms replace it
		if assertion = bytes.TrimSpace(assertion); err == nil && len(assertion) == 0 {
			err = fmt.Errorf("%s is empty; it should hold the platform's JWT", m.assertionFile)
		}
		if err != nil {
			return "", fmt.Errorf("EMAS_ADMIN_ASSERTION_FILE: %w", err)
		}
		request.EndpointParams.Set("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer")
		request.EndpointParams.Set("client_assertion", string(assertion))
	}
	if m.latest, err = request.Token(atIssuer(ctx)); err != nil {
		return "", fmt.Errorf("cannot get a token for %s: %w", m.id, inWords(err))
	}
	return m.latest.AccessToken, nil
}
