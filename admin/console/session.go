package console

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"connectrpc.com/connect"
	"github.com/go-json-experiment/json"

	"github.com/emas/emas/internal/adminclient"
	"github.com/emas/emas/internal/config"
	"github.com/emas/emas/internal/store"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

const (
	sessionCookie   = "session"
	sessionLifetime = 12 * time.Hour
)

// A session is one browser's tokens. The browser holds only its id.
type session struct {
	Access  string    `json:"access"`
	Refresh string    `json:"refresh"`
	Renew   time.Time `json:"renew"` // a little before the access token expires
	Ends    time.Time `json:"ends"`

	id string
}

type sealedSession struct {
	Sealed []byte `json:"sealed"`
}

// A session is kept under the hash of its id, so a copy of the store yields no cookie.
const sessions store.Table[sealedSession] = "console_session"

func (s *session) key() string     { return digest(s.id) }
func (s *session) purpose() string { return "console session " + s.id }

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}

var errNoSession = errors.New("the browser has no live session")

func (c *Console) load(v *visit) (*session, error) {
	s := &session{id: c.cookie(v, sessionCookie)}
	state, err := c.Registry.Current(v.ctx)
	if err != nil {
		return nil, err
	}
	stored, err := sessions.Get(c.Store.View(v.ctx), s.key())
	if errors.Is(err, store.ErrNotFound) {
		return nil, errNoSession
	} else if err != nil {
		return nil, err
	}
	plain, err := state.Keys.Open(s.purpose(), stored.Sealed)
	if err != nil {
		return nil, errNoSession // the key has been replaced
	}
	return s, json.Unmarshal(plain, s)
}

func (c *Console) save(v *visit, s *session) error {
	plain, err := json.Marshal(s)
	if err != nil {
		return err
	}
	stored := &sealedSession{c.Registry.Cached().Keys.Seal(s.purpose(), plain)}
	return c.Store.Update(v.ctx, func(tx *store.Tx) error { return sessions.Put(tx, s.key(), stored, s.Ends) })
}

func (c *Console) forget(v *visit, s *session) error {
	c.setCookie(v, sessionCookie, "", -time.Second)
	return c.Store.Update(v.ctx, func(tx *store.Tx) error {
		sessions.Delete(tx, s.key())
		return nil
	})
}

// resume gives the visit its admin and their client of the API, or returns errNoSession.
func (c *Console) resume(v *visit) error {
	s, err := c.load(v)
	if err != nil {
		return err
	}
	if time.Now().Before(s.Renew) {
		// A change of policy or groups ends a token early, but not its grant.
		if err := c.identify(v, s); connect.CodeOf(err) != connect.CodeUnauthenticated {
			return err
		}
	}
	err = c.fetchTokens(v, s, url.Values{"grant_type": {"refresh_token"}, "refresh_token": {s.Refresh}})
	if _, refused := errors.AsType[*notice](err); refused {
		return errors.Join(errNoSession, c.forget(v, s))
	} else if err != nil {
		return err
	}
	return c.identify(v, s)
}

func (c *Console) identify(v *visit, s *session) (err error) {
	v.api = adminclient.InProcess(c.API, s.Access, v.r.RemoteAddr)
	v.Caller, err = v.api.GetCaller(v.ctx, &adminv1.GetCallerRequest{})
	return err
}

func (c *Console) secure() bool { return strings.HasPrefix(config.AdminURL(c.Config), "https:") }

// cookieName differs between deployments, since browsers share cookies between a host's ports.
func (c *Console) cookieName(name string) string {
	name = "emas-console-" + digest(c.Config.Issuer)[:6] + "-" + name
	if c.secure() {
		return "__Host-" + name
	}
	return name
}

// setCookie uses Lax, since a browser would hold a Strict cookie back on the way home from the provider.
func (c *Console) setCookie(v *visit, name, value string, lifetime time.Duration) {
	path := Path // or it would also go to an MCP client's callback, on another loopback port
	if c.secure() {
		path = "/" // as __Host- requires
	}
	http.SetCookie(v.w, &http.Cookie{
		Name: c.cookieName(name), Value: value, Path: path, MaxAge: int(lifetime.Seconds()),
		Secure: c.secure(), HttpOnly: true, SameSite: http.SameSiteLaxMode,
	})
}

func (c *Console) cookie(v *visit, name string) string {
	if cookie, err := v.r.Cookie(c.cookieName(name)); err == nil {
		return cookie.Value
	}
	return ""
}
