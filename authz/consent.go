package authz

import (
	"context"
	"encoding/base64"
	"net/http"
	"net/url"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/emas/emas/internal/directory"
	"github.com/emas/emas/internal/grant"
	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/refusal"
	"github.com/emas/emas/internal/store"
)

const (
	consentPath    = "/consent"
	ticketLifetime = 10 * time.Minute
)

// A ticket carries an authorization request to the consent page and back. It
// is sealed and names the person, so it is also the form's CSRF token.
type ticket struct {
	Query    string `json:"q"`
	Person   string `json:"p"`
	Epoch    uint64 `json:"n"`
	Expires  int64  `json:"e"`
	Demanded bool   `json:"d,omitzero"`
	// Shown is the scopes on the page. Only such a ticket can be approved.
	Shown []string `json:"s,omitempty"`
	// Approval is for how long the page offered both separated labels.
	Approval int64 `json:"a,omitzero"`
}

func newTicket(v *visit, session *directory.Session, demanded bool, shown *grant.Decision) string {
	plain, _ := json.Marshal(ticket{ // plain ASCII cannot fail
		v.authorization.form.Encode(), session.Person.ID, session.Person.Epoch,
		time.Now().Add(ticketLifetime).Unix(), demanded, shown.Scopes, int64(shown.Approval),
	})
	return base64.RawURLEncoding.EncodeToString(v.state.Keys.Seal("ticket", plain))
}

var errStaleTicket = refusal.InvalidRequest.Say("This page has expired, or belongs to another sign-in. Start again from your MCP client.")

// redeemTicket picks up the request in a ticket, for the person it was made for.
func (s *Server) redeemTicket(v *visit, form url.Values) (*ticket, *directory.Session, error) {
	var t ticket
	sealed, _ := base64.RawURLEncoding.DecodeString(form.Get("ticket")) // garbage does not open
	plain, err := v.state.Keys.Open("ticket", sealed)
	if err != nil || json.Unmarshal(plain, &t) != nil || time.Now().Unix() > t.Expires {
		return nil, nil, errStaleTicket
	}
	session, err := s.browserSession(v)
	if err != nil {
		return nil, nil, err
	}
	if session == nil || session.Person.ID != t.Person || t.Epoch < session.Person.Floor {
		return nil, nil, errStaleTicket.Because("the browser is not signed in as the person that the page was for")
	}
	return &t, session, s.validateQuery(v, t.Query)
}

// resume carries on with a request after its sign-in.
func (s *Server) resume(v *visit) error {
	form, err := v.form()
	if err != nil {
		return err
	}
	t, session, err := s.redeemTicket(v, form)
	if err != nil {
		return err
	}
	return s.proceed(v, session, t.Demanded)
}

// proceed takes a signed-in person to consent, by way of the identity provider
// if the request needs a stronger sign-in and that has not been tried.
func (s *Server) proceed(v *visit, session *directory.Session, demanded bool) error {
	a := v.authorization
	client := a.client.client
	decision, demand, err := s.decide(v, session)
	switch {
	case err != nil:
		return err
	case demand == nil:
	case !demanded:
		return s.signIn(v, session.Person, *demand)
	// A client that gets all scopes can do without some; one that asked for a scope cannot.
	case !client.AllScopes || len(decision.Scopes) == 0 || !a.satisfiedBy(session.SignIn.Authentication, ticketLifetime):
		return decision.RefuseUnmet(session.SignIn.Authentication)
	}
	routine := a.userCode == "" && decision.Approval == 0
	if routine && client.Doc.SkipConsent && !client.Public {
		v.event.Reason = "not asked, because the client has skip_consent"
		return s.approve(v, session, decision)
	}
	if a.prompts("none") {
		return v.toClient(refusal.InteractionRequired.Say("The person has to consent."))
	}
	remembered, err := s.Grants.Remembered(s.Store.View(v.ctx), &a.request, decision, a.client.redirect)
	if err != nil {
		return err
	}
	return s.showConsent(v, decision, newTicket(v, session, demanded, decision), remembered && routine && !a.prompts("consent"))
}

var sameOrigin = http.NewCrossOriginProtection()

// answer takes the person's click on the consent page.
func (s *Server) answer(v *visit) error {
	if err := sameOrigin.Check(v.r); err != nil {
		return errStaleTicket.Because(err.Error())
	}
	form, err := v.form()
	if err != nil {
		return err
	}
	t, session, err := s.redeemTicket(v, form)
	if err != nil {
		return err
	}
	if form.Get("decision") != "allow" {
		if v.authorization.userCode != "" {
			return s.answerDevice(v, nil)
		}
		return v.toClient(refusal.AccessDenied.Say("The person declined."))
	}
	decision, _, err := s.decide(v, session)
	if err != nil {
		return err
	}
	decision.Approval = min(decision.Approval, time.Duration(t.Approval))
	if decision.Scopes = policy.Intersect(t.Shown, decision.Scopes); len(decision.Scopes) == 0 {
		return errStaleTicket.Because("none of the scopes on the page can be given now")
	}
	return s.approve(v, session, decision)
}

// approve stores the grant and sends its code to the client.
func (s *Server) approve(v *visit, session *directory.Session, decision *grant.Decision) error {
	a := v.authorization
	g := s.Grants.New(&a.request, decision, session.SignIn)
	if a.userCode != "" {
		return s.answerDevice(v, g)
	}
	g.Nonce, g.Key = a.form.Get("nonce"), a.form.Get("dpop_jkt")
	ctx := context.WithValue(v.ctx, approvalKey{}, &approval{g, g.Code(v.state)})
	response, err := s.oauth.code.NewAuthorizeResponse(ctx, a.accepted, noSession{})
	if err != nil {
		return fromFosite(err)
	}
	err = s.Store.Update(v.ctx, func(tx *store.Tx) error { return s.Grants.Approve(tx, &a.request, g, v.event) })
	if err != nil {
		return err
	}
	v.goTo(s.redirect(a, url.Values{"code": {response.GetCode()}}))
	return nil
}
