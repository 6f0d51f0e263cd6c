package enforce

import (
	"cmp"
	"crypto/rand"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/emas/emas/internal/mcpwire"
)

// The error codes of RFC 6750 and RFC 9449.
const (
	invalidToken      = "invalid_token"
	invalidProof      = "invalid_dpop_proof"
	insufficientScope = "insufficient_scope"
)

// A refusal is an answer that the guard gives in the server's place.
type refusal struct {
	status  int
	code    int    // of the JSON-RPC error; by default the status
	message string // safe for the caller
	detail  string // for the log alone

	challenge  string
	retryAfter time.Duration
	data       errorData
}

type errorData struct {
	Reference string   `json:"reference"`
	Supported []string `json:"supported,omitempty"`
	Requested string   `json:"requested,omitzero"`
}

func unavailable(err error) *refusal {
	return &refusal{
		status:     http.StatusServiceUnavailable,
		message:    "this server cannot check access just now; try again shortly",
		detail:     err.Error(),
		retryAfter: 2 * time.Second,
	}
}

func badGateway(err error) *refusal {
	return &refusal{status: http.StatusBadGateway, message: "the MCP server gave no usable answer", detail: err.Error()}
}

func malformed(fault *mcpwire.Error) *refusal {
	return &refusal{status: http.StatusBadRequest, code: fault.Code, message: fault.Message}
}

func unauthorized(r *rules, code, message string) *refusal {
	return &refusal{status: http.StatusUnauthorized, message: message, challenge: r.challenge(code, r.server.Baseline)}
}

// forbidden has no challenge, so clients show its words and open no browser.
func forbidden(r *rules, message, detail string) *refusal {
	return &refusal{
		status:  http.StatusForbidden,
		message: message + "; ask " + cmp.Or(r.server.Contact, "your administrator"),
		detail:  detail,
	}
}

// challenge needs no escaping: policy admits no quote in a scope or a resource.
func (r *rules) challenge(code string, scopes []string) string {
	if r.server.RequireDpop {
		return r.challengeFor("DPoP", code, scopes)
	}
	return r.challengeFor("Bearer", code, scopes)
}

func (r *rules) challengeFor(scheme, code string, scopes []string) string {
	challenge := scheme + " "
	if code != "" {
		challenge += `error="` + code + `", `
	}
	challenge += `resource_metadata="` + r.metadataURL.String() + `"`
	if len(scopes) > 0 {
		challenge += `, scope="` + strings.Join(scopes, " ") + `"`
	}
	return challenge
}

func newReference() string { return rand.Text()[:12] }

type errorResponse struct {
	JSONRPC string         `json:"jsonrpc"`
	ID      jsontext.Value `json:"id,omitzero"`
	Error   struct {
		Code    int       `json:"code"`
		Message string    `json:"message"`
		Data    errorData `json:"data"`
	} `json:"error"`
}

// body returns the refusal as a JSON-RPC error, which the SDKs show to people
// whatever the status.
func (f *refusal) body(id jsontext.Value) []byte {
	if f.data.Reference == "" {
		f.data.Reference = newReference()
	}
	response := errorResponse{JSONRPC: "2.0", ID: id}
	response.Error.Code = cmp.Or(f.code, f.status)
	response.Error.Message = f.message + " (reference " + f.data.Reference + ")"
	response.Error.Data = f.data
	// It cannot fail: the id has been parsed, and bad UTF-8 is replaced.
	body, _ := json.Marshal(response, jsontext.AllowInvalidUTF8(true))
	return body
}

func (f *refusal) write(w http.ResponseWriter, id jsontext.Value) {
	h := w.Header()
	setReplyHeaders(h)
	h.Set("Content-Type", "application/json")
	if f.challenge != "" {
		h.Set("WWW-Authenticate", f.challenge)
	}
	if f.retryAfter > 0 {
		h.Set("Retry-After", strconv.Itoa(int(math.Ceil(f.retryAfter.Seconds()))))
	}
	if f.status == http.StatusMethodNotAllowed {
		h.Set("Allow", http.MethodPost)
	}
	w.WriteHeader(f.status)
	_, _ = w.Write(f.body(id))
}
