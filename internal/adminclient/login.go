package adminclient

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/oauth2"

	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/privatefile"
	"github.com/emas/emas/internal/uri"
	"github.com/emas/emas/metadata"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

// A Login is a person's tokens, with the only two addresses that they are ever sent to.
type Login struct {
	Issuer       string    `json:"issuer"`
	AdminURL     string    `json:"admin_url"`
	AccessToken  string    `json:"access_token"`
	RefreshToken string    `json:"refresh_token"`
	Expires      time.Time `json:"expires"`
}

// secure vets an address that a token or a secret will be sent to.
func secure(name, address string) (string, error) {
	if address == "" {
		return "", fmt.Errorf("%s is needed", name)
	}
	if _, err := uri.ParseSecure(address); err != nil {
		return "", fmt.Errorf("%s %w", name, err)
	}
	return strings.TrimSuffix(address, "/"), nil
}

// NewLogin returns a login that has no tokens yet.
func NewLogin(issuer, adminURL string) (*Login, error) {
	issuer, issuerErr := secure("--issuer", issuer)
	adminURL, adminErr := secure("--admin", adminURL)
	return &Login{Issuer: issuer, AdminURL: adminURL}, errors.Join(issuerErr, adminErr)
}

func loginFile() (string, error) {
	dir, err := os.UserConfigDir()
	return filepath.Join(dir, "emas", "login.json"), err
}

// ErrNoLogin means that nobody is logged in.
var ErrNoLogin = errors.New("nobody is logged in; run `emas login --issuer URL --admin URL`")

// SavedLogin returns the login of this account on this computer, or [ErrNoLogin].
func SavedLogin() (*Login, error) {
	file, err := loginFile()
	if err != nil {
		return nil, ErrNoLogin // an account with no home has saved nothing
	}
	text, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, ErrNoLogin
	} else if err != nil {
		return nil, err
	}
	l := &Login{}
	if json.Unmarshal(text, l) == nil {
		if _, err := NewLogin(l.Issuer, l.AdminURL); err == nil {
			return l, nil
		}
	}
	return nil, fmt.Errorf("%s is damaged; remove it, or run `emas login --issuer URL --admin URL`", file)
}

// Save replaces the saved login.
func (l *Login) Save() error {
	file, fileErr := loginFile()
	text, textErr := json.Marshal(l)
	if err := errors.Join(fileErr, textErr); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return err
	}
	return privatefile.Replace(file, text)
}

// Forget removes the saved login.
func Forget() error {
	file, err := loginFile()
	if err != nil {
		return err
	}
	return os.Remove(file)
}

// Revoke ends the login's grant at the server.
func (l *Login) Revoke(ctx context.Context) error {
	form := url.Values{"token": {l.RefreshToken}, "client_id": {policy.CLIClient}}
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, l.Issuer+metadata.RevokePath, strings.NewReader(form.Encode()))
	if err != nil {
		return err
	}
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := issuerClient.Do(r)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		body, _ := io.ReadAll(io.LimitReader(response.Body, 500)) // only to quote it
		return fmt.Errorf("%s: %s", response.Status, body)
	}
	return nil
}

var issuerClient = &http.Client{Timeout: 30 * time.Second, CheckRedirect: noRedirects}

func atIssuer(ctx context.Context) context.Context {
	return context.WithValue(ctx, oauth2.HTTPClient, issuerClient)
}

func (l *Login) oauth() *oauth2.Config {
	return &oauth2.Config{ClientID: policy.CLIClient, Endpoint: oauth2.Endpoint{
		AuthURL: l.Issuer + metadata.AuthorizePath, TokenURL: l.Issuer + metadata.TokenPath,
		DeviceAuthURL: l.Issuer + metadata.DevicePath, AuthStyle: oauth2.AuthStyleInParams,
	}}
}

func (l *Login) take(t *oauth2.Token, err error) error {
	if err == nil {
		l.AccessToken, l.RefreshToken, l.Expires = t.AccessToken, t.RefreshToken, t.Expiry
	}
	return inWords(err)
}

// inWords keeps only the server's own description of a refusal.
func inWords(err error) error {
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok && refused.ErrorDescription != "" {
		return fmt.Errorf("%s: %s", refused.ErrorCode, refused.ErrorDescription)
	}
	return err
}

// Try asks the admin API whom it takes a new login for.
func (l *Login) Try(ctx context.Context) (*adminv1.GetCallerResponse, error) {
	return New(l.AdminURL, l.AccessToken, http.DefaultTransport).GetCaller(ctx, &adminv1.GetCallerRequest{})
}

// Client returns a client that refreshes the login, which must be saved, when it has to.
func (l *Login) Client() *Client {
	var mu sync.Mutex
	return newClient(l.AdminURL, http.DefaultTransport, func(ctx context.Context, refused string) (string, error) {
		mu.Lock()
		defer mu.Unlock()
		// Another command may have refreshed it, and using the older refresh token would end the grant.
		saved, err := SavedLogin()
		switch {
		case err != nil:
			return "", err
		case saved.Issuer != l.Issuer || saved.AdminURL != l.AdminURL:
			return "", errors.New("the login has changed to another deployment; run the command again")
		case saved.AccessToken != refused && time.Until(saved.Expires) > 10*time.Second:
			return saved.AccessToken, nil
		}
		if err := saved.take(saved.oauth().TokenSource(atIssuer(ctx), &oauth2.Token{RefreshToken: saved.RefreshToken}).Token()); err != nil {
			return "", fmt.Errorf("cannot refresh your login: %w\nrun `emas login`, or `emas logout` to use the break-glass token", err)
		}
		return saved.AccessToken, saved.Save()
	})
}
