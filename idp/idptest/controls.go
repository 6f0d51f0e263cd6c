package idptest

import (
	"cmp"
	"net/http"
	"strconv"
	"time"
)

// Behavior is what an admin of the provider, or bad luck, can change. The zero
// value is a healthy provider that is set up well.
type Behavior struct {
	Outage        bool // every endpoint answers 503
	SecretExpired bool // the client's secret or certificate is refused

	GroupsClaim   string // default: groups
	NoGroupsClaim bool   // nobody has set the claim up
	ThinTokens    bool   // profile claims and groups are in userinfo only; not Entra

	NoRefreshTokens    bool
	NoIDTokenOnRefresh bool
	// RotateRefreshTokens replaces a refresh token at each use. Using an old one
	// later than RotationGrace (30 s at Okta) ends the sign-in. Entra ignores
	// both: it always sends a new token, and the old ones stay good.
	RotateRefreshTokens bool
	RotationGrace       time.Duration

	// Okta only.
	GroupLimit     bool // more than 100 groups fail the request
	NoAccessPolicy bool // a custom server that lets nobody in
	DynamicIssuer  bool // the issuer follows the request's host

	// Entra only.
	RefreshError   int  // every refresh fails with this AADSTS number
	OptionalClaims bool // ID tokens have auth_time, amr and xms_edov
	GroupsAsRoles  bool // groups are sent as roles, which hides the app roles
	NoGraphConsent bool // application tokens lack User.Read.All
	GraphPageSize  int  // the most objects on a page; default: 999
}

// Change edits the provider's behavior.
func (p *IdP) Change(edit func(*Behavior)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	edit(&p.behavior)
}

// SetOutage makes every endpoint answer 503, or work again.
func (p *IdP) SetOutage(down bool) { p.Change(func(b *Behavior) { b.Outage = down }) }

// An Endpoint is a part of the provider that is counted, and fails, by itself.
type Endpoint string

// The endpoints.
const (
	Discovery Endpoint = "discovery"
	Keys      Endpoint = "keys"
	Authorize Endpoint = "authorize"
	Token     Endpoint = "token"
	Userinfo  Endpoint = "userinfo"
	Graph     Endpoint = "graph"
)

// Requests returns how many requests e has had, refused ones included.
func (p *IdP) Requests(e Endpoint) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.requests[e]
}

type fault struct {
	left   int
	status int
	reset  time.Duration
}

// Throttle answers the next n requests to e with 429, and tells the caller, as
// the flavor does, that the limit resets after reset.
func (p *IdP) Throttle(e Endpoint, n int, reset time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.faults[e] = fault{n, http.StatusTooManyRequests, reset}
}

// Fail answers the next n requests to e with 503.
func (p *IdP) Fail(e Endpoint, n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.faults[e] = fault{left: n, status: http.StatusServiceUnavailable}
}

// serve wraps each handler: it takes the lock, counts, and applies the faults.
func (p *IdP) serve(e Endpoint, handler http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		r.Body = http.MaxBytesReader(w, r.Body, 64<<10)
		if r.ParseForm() != nil {
			http.Error(w, "The request is malformed.", http.StatusBadRequest)
			return
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		p.requests[e]++
		var now fault
		if f := p.faults[e]; f.left > 0 {
			f.left--
			p.faults[e], now = f, f
		}
		if p.opts.Flavor == Okta && e != Discovery && e != Keys {
			p.setOktaRateHeaders(w.Header(), now)
		} else if now.status == http.StatusTooManyRequests {
			w.Header().Set("Retry-After", strconv.Itoa(int(now.reset.Seconds())))
		}
		if p.behavior.Outage || now.status != 0 {
			status := cmp.Or(now.status, http.StatusServiceUnavailable)
			http.Error(w, http.StatusText(status), status)
			return
		}
		handler(w, r)
	}
}

func (p *IdP) setOktaRateHeaders(h http.Header, f fault) {
	remaining, reset := "599", time.Minute
	if f.status == http.StatusTooManyRequests {
		remaining, reset = "0", f.reset
	}
	h.Set("X-Rate-Limit-Limit", "600")
	h.Set("X-Rate-Limit-Remaining", remaining)
	h.Set("X-Rate-Limit-Reset", strconv.FormatInt(p.opts.Now().Add(reset).Unix(), 10))
}
