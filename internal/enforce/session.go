package enforce

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"strings"

	"github.com/emas/emas/internal/mcpwire"
	"github.com/emas/emas/internal/token"
)

// A sessionKey binds the session ids of older revisions to their callers. The
// caller is given the server's id with a MAC, so nothing is stored, and every
// guard with the same credential accepts it.
type sessionKey []byte

func newSessionKey(secret string) sessionKey {
	return sessionKey(secret).mac("emas session ids")
}

func (k sessionKey) mac(text string) []byte {
	h := hmac.New(sha256.New, k)
	h.Write([]byte(text))
	return h.Sum(nil)
}

func (k sessionKey) seal(id string, owner *token.Claims) string {
	tag := k.mac(owner.Subject + "\x00" + owner.ClientID + "\x00" + id)
	return id + "." + base64.RawURLEncoding.EncodeToString(tag[:16])
}

// wrap seals the session id in a reply's header.
func (k sessionKey) wrap(h http.Header, owner *token.Claims) {
	if id := h.Get(mcpwire.SessionHeader); id != "" {
		h.Set(mcpwire.SessionHeader, k.seal(id, owner))
	}
}

// unwrap restores the server's own id in a request's header.
func (k sessionKey) unwrap(h http.Header, caller *token.Claims) *refusal {
	sealed := h.Get(mcpwire.SessionHeader)
	if sealed == "" {
		h.Del(mcpwire.SessionHeader)
		return nil
	}
	id := sealed[:max(strings.LastIndex(sealed, "."), 0)]
	if !hmac.Equal([]byte(sealed), []byte(k.seal(id, caller))) {
		return noSession("the session id was not given to this caller under the guard's present credential")
	}
	h.Set(mcpwire.SessionHeader, id)
	return nil
}

// noSession has the status that makes a client start a new session.
func noSession(detail string) *refusal {
	return &refusal{status: http.StatusNotFound, message: "there is no such session; start a new one", detail: detail}
}
