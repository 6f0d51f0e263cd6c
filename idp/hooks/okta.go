package hooks

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/emas/emas/internal/bearer"
	"github.com/emas/emas/internal/directory"
	"github.com/emas/emas/internal/receipt"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

// An eventHook receives one Okta org's events.
type eventHook struct {
	provider      *configv1.IdentityProvider
	claimedGroups bool // groups come from claims, so nothing else reports their loss
}

const oktaUnassigned = "application.user_membership.remove"

var oktaActions = map[string]directory.Action{
	"user.lifecycle.deactivate":       directory.Leave,
	"user.lifecycle.suspend":          directory.Leave,
	"user.lifecycle.delete.initiated": directory.Leave,

	"user.lifecycle.activate":   directory.Return,
	"user.lifecycle.reactivate": directory.Return,
	"user.lifecycle.unsuspend":  directory.Return,

	"user.session.clear":                   directory.SignOut,
	"user.authentication.universal_logout": directory.SignOut,
	oktaUnassigned:                         directory.SignOut, // Okta itself refuses their next sign-in

	"group.user_membership.remove": directory.Regroup,
}

type oktaEvent struct {
	UUID      string    `json:"uuid"`
	Published time.Time `json:"published"`
	Type      string    `json:"eventType"`
	Outcome   struct {
		Result string `json:"result"`
	} `json:"outcome"`
	Targets []oktaTarget `json:"target"`
}

type oktaTarget struct {
	ID   string `json:"id"`
	Type string `json:"type"`
	Name string `json:"displayName"`
}

// target never reads the actor, who is the admin.
func (e *oktaEvent) target(kind string) oktaTarget {
	if i := slices.IndexFunc(e.Targets, func(t oktaTarget) bool { return t.Type == kind }); i >= 0 {
		return e.Targets[i]
	}
	return oktaTarget{}
}

func (h *eventHook) authenticate(c *call) error {
	if c.trusted = bearer.Matches(c.r.Header, h.provider.Signals.EventHookSecret); !c.trusted {
		return unauthenticated("the Authorization header is not event_hook_secret")
	}
	return nil
}

// verify answers Okta's one-time test of the address.
func (h *eventHook) verify(c *call) error {
	if err := h.authenticate(c); err != nil {
		return err
	}
	c.answer(http.StatusOK, map[string]string{"verification": c.r.Header.Get("X-Okta-Verification-Challenge")})
	return nil
}

func (h *eventHook) receive(c *call) error {
	if err := h.authenticate(c); err != nil {
		return err
	}
	body, err := c.body()
	if err != nil {
		return err
	}
	signals, err := h.read(body, &c.cause)
	if err != nil {
		return err
	}
	if _, err := c.report(signals); err != nil {
		return err
	}
	c.w.WriteHeader(http.StatusNoContent)
	return nil
}

// read returns what a delivery asks for, and names the delivery in cause.
func (h *eventHook) read(body []byte, cause *receipt.Cause) (signals []directory.Signal, err error) {
	var delivery struct {
		ID   string `json:"eventId"`
		Data struct {
			Events []oktaEvent `json:"events"`
		} `json:"data"`
	}
	if json.Unmarshal(body, &delivery) != nil || delivery.Data.Events == nil {
		return nil, invalid(http.StatusBadRequest, "The body is not an Okta event hook.")
	}
	var types []string
	for _, e := range delivery.Data.Events {
		if s, ok := h.signal(&e); ok {
			signals, types = append(signals, s), append(types, e.Type)
		}
	}
	slices.Sort(types)
	cause.Event, cause.EventID = strings.Join(slices.Compact(types), ", "), delivery.ID
	return signals, nil
}

func (h *eventHook) signal(e *oktaEvent) (s directory.Signal, ok bool) {
	action, known := oktaActions[e.Type]
	user, group := e.target("User"), e.target("UserGroup")
	switch {
	case !known || e.Outcome.Result != "SUCCESS" || user.ID == "":
		return s, false
	case e.Type == oktaUnassigned && e.target("AppInstance").ID != h.provider.ClientId:
		return s, false // it fires for every application in the org
	case action == directory.Regroup && !h.claimedGroups:
		return s, false
	}
	return directory.Signal{
		Action: action, Who: directory.AtProvider(h.provider.Name, user.ID), Key: e.UUID, At: e.Published, Groups: []string{group.ID, group.Name},
	}, true
}
