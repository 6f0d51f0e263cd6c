package idp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
)

const (
	maxResponseSize = 1 << 20
	requestTimeout  = 10 * time.Second

	defaultPause = 10 * time.Second // after a 429 that names no time
	longestPause = time.Hour        // so that one absurd header does not need a restart
)

// An endpoint makes the requests that share one rate limit at the provider. It
// caps responses, follows no redirect (which would carry a credential
// elsewhere), and after a 429 sends nothing until the limit resets.
type endpoint struct {
	name   string
	client *http.Client // sends through RoundTrip
	next   http.RoundTripper
	now    func() time.Time

	mu    sync.Mutex
	reset time.Time
}

func newEndpoint(name string, base *http.Client, now func() time.Time) *endpoint {
	e := &endpoint{name: name, next: http.DefaultTransport, now: now}
	e.client = &http.Client{
		Transport:     e,
		Timeout:       requestTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	if base != nil && base.Transport != nil {
		e.next = base.Transport
	}
	if base != nil && base.Timeout > 0 {
		e.client.Timeout = base.Timeout
	}
	return e
}

// A throttledError says when a rate limit resets.
type throttledError struct{ reset time.Time }

func (e *throttledError) Error() string {
	return "rate limited until " + e.reset.UTC().Format(time.RFC3339)
}

func (e *endpoint) RoundTrip(req *http.Request) (*http.Response, error) {
	e.mu.Lock()
	reset := e.reset
	e.mu.Unlock()
	if e.now().Before(reset) {
		if req.Body != nil {
			req.Body.Close()
		}
		return nil, &throttledError{reset}
	}
	resp, err := e.next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode != http.StatusTooManyRequests {
		resp.Body = http.MaxBytesReader(nil, resp.Body, maxResponseSize)
		return resp, nil
	}
	resp.Body.Close()
	now := e.now()
	reset = now.Add(min(pause(resp.Header, now), longestPause))
	e.mu.Lock()
	defer e.mu.Unlock()
	if reset.After(e.reset) {
		e.reset = reset
	}
	return nil, &throttledError{e.reset}
}

// pause returns how long a 429 asks us to wait.
func pause(h http.Header, now time.Time) time.Duration {
	if seconds, err := strconv.ParseUint(h.Get("Retry-After"), 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if at, err := http.ParseTime(h.Get("Retry-After")); err == nil {
		return at.Sub(now)
	}
	if epoch, err := strconv.ParseInt(h.Get("X-Rate-Limit-Reset"), 10, 64); err == nil { // Okta
		return time.Unix(epoch, 0).Sub(now)
	}
	return defaultPause
}

// A statusError is an answer other than 200. Its text leaves out the body,
// which may quote the token that was sent.
type statusError struct {
	status int
	body   []byte
}

func (e *statusError) Error() string {
	return fmt.Sprintf("answered %d %s", e.status, http.StatusText(e.status))
}

// getJSON fetches a document, with an access token unless that is empty. Every
// error is an ErrUnavailable.
func getJSON[T any](ctx context.Context, e *endpoint, url, accessToken string) (T, http.Header, error) {
	var document T
	body, header, err := e.get(ctx, url, accessToken)
	if err == nil && json.Unmarshal(body, &document) != nil {
		err = errors.New("the answer is not the expected JSON")
	}
	if err != nil {
		return document, nil, fmt.Errorf("%w: %s: %w", ErrUnavailable, e.name, err)
	}
	return document, header, nil
}

func (e *endpoint) get(ctx context.Context, url, accessToken string) ([]byte, http.Header, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, nil, err
	}
	req.Header.Set("Accept", "application/json")
	if accessToken != "" {
		req.Header.Set("Authorization", "Bearer "+accessToken)
	}
	resp, err := e.client.Do(req)
	if err != nil {
		return nil, nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, nil, errors.New("the answer is larger than 1 MiB")
	}
	if err != nil {
		return nil, nil, err
	}
	if resp.StatusCode != http.StatusOK {
		return nil, nil, &statusError{resp.StatusCode, body}
	}
	return body, resp.Header, nil
}
