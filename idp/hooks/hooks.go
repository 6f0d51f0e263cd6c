// Package hooks takes leaver signals from HR systems and identity providers,
// and hands each to the directory. It answers only once the change is durable,
// and with 503 for a fault of ours, since senders drop an event after a 4xx.
package hooks

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/emas/emas/internal/directory"
	"github.com/emas/emas/internal/exitdate"
	"github.com/emas/emas/internal/hrevent"
	"github.com/emas/emas/internal/receipt"
	"github.com/emas/emas/internal/refusal"
	"github.com/emas/emas/internal/safehttp"
)

const maxDelivery = 4 << 20

// A Server receives the signals that the directory's configuration turns on.
type Server struct {
	Directory *directory.Directory
	Calendar  exitdate.Calendar
	Outbound  *safehttp.Client // reaches identity providers
}

// Register adds the endpoints to a mux.
func (s *Server) Register(mux *http.ServeMux) {
	cfg := s.Directory.Config
	for _, w := range cfg.Webhooks {
		mux.Handle("POST /webhooks/"+w.Name, s.serve("webhook:"+w.Name, (&webhook{w.Name, hrevent.New(w, s.Calendar)}).receive))
	}
	for _, p := range cfg.IdentityProviders {
		base := "/idp/" + p.Name
		if p.Signals.GetEventHookSecret() != "" {
			hook := &eventHook{p, s.Directory.GroupsSource(p.Name) == directory.FromClaims}
			mux.Handle("GET "+base+"/events", s.serve("okta:"+p.Name, hook.verify))
			mux.Handle("POST "+base+"/events", s.serve("okta:"+p.Name, hook.receive))
		}
		if path := base + "/global-token-revocation"; p.Signals.GetGlobalTokenRevocation() {
			mux.Handle("POST "+path, s.serve("logout:"+p.Name, newLogout(p, cfg.Issuer+path, s.Outbound).receive))
		}
	}
}

// A call is one delivery.
type call struct {
	w         http.ResponseWriter
	r         *http.Request
	directory *directory.Directory
	cause     receipt.Cause
	trusted   bool // the sender has been authenticated
}

// A rejection is a refusal with its HTTP status.
type rejection struct {
	status int
	reason *refusal.Error
}

func (r *rejection) Error() string { return r.reason.Error() }

func invalid(status int, why string) error {
	return &rejection{status, refusal.InvalidRequest.Say(why)}
}

func unauthenticated(why string) error {
	return &rejection{http.StatusUnauthorized, refusal.AccessDenied.Say("The delivery is not authentic, or is too old.").Because(why)}
}

func (s *Server) serve(source string, receive func(*call) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		c := &call{w: w, r: r, directory: s.Directory, cause: receipt.Cause{Source: source, Received: time.Now()}}
		c.cause.Address, _, _ = net.SplitHostPort(r.RemoteAddr)
		if err := receive(c); err != nil {
			c.refuse(err)
		}
	}
}

func (c *call) refuse(err error) {
	rejected, ok := errors.AsType[*rejection](err)
	if !ok {
		rejected = &rejection{http.StatusServiceUnavailable, refusal.Unavailable.Say("emas could not store this. Send it again.").Because(err.Error())}
	}
	event, reason := c.cause.Audit(), rejected.reason
	if !c.trusted {
		event.Actor = ""
	}
	detail := c.cause.Source
	if reason.Detail != "" {
		detail += ": " + reason.Detail
	}
	ref := c.directory.Audit.Refuse(c.r.Context(), event, reason.Because(detail))
	c.answer(rejected.status, map[string]string{"error": string(reason.Code), "error_description": reason.Public, "ref": ref})
}

func (c *call) answer(status int, body map[string]string) {
	c.w.Header().Set("Content-Type", "application/json")
	c.w.WriteHeader(status)
	_ = json.MarshalWrite(c.w, body, json.Deterministic(true)) // it can only be the sender that has gone
}

func (c *call) body() ([]byte, error) {
	tooLarge := invalid(http.StatusRequestEntityTooLarge, "The body is larger than 4 MiB.")
	if c.r.ContentLength > maxDelivery {
		return nil, tooLarge
	}
	body, err := io.ReadAll(http.MaxBytesReader(c.w, c.r.Body, maxDelivery))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return nil, tooLarge
	}
	return body, err
}

func (c *call) report(signals []directory.Signal) (directory.Outcome, error) {
	if len(signals) > directory.MaxSignals {
		return directory.Outcome{}, invalid(http.StatusRequestEntityTooLarge, fmt.Sprintf("The delivery is about more than %d people.", directory.MaxSignals))
	}
	return c.directory.Report(c.r.Context(), c.cause, signals...)
}
