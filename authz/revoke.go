package authz

import (
	"net/http"
	"time"

	"github.com/emas/emas/internal/refusal"
	"github.com/emas/emas/internal/store"
)

var (
	errNoToken     = refusal.InvalidRequest.Say("The request has no token.")
	errOthersToken = refusal.InvalidGrant.Say("The token was issued to another client.")
)

// revoke is RFC 7009. A refresh token takes its whole grant with it. A token
// that is already dead is revoked again, because the first answer may have been
// an error that left the change unreplicated.
func (s *Server) revoke(c *call) error {
	form, client, err := s.clientForm(c)
	if err != nil {
		return err
	}
	raw := form.Get("token")
	if raw == "" {
		return errNoToken
	}
	event := c.event
	event.Actor, event.Reason = client.GetID(), "the client revoked it"
	// Every revocation goes to guards and stays for hours, so they cannot be free.
	allow := func(issuedTo, subject string) error {
		if issuedTo != client.GetID() {
			return errOthersToken
		}
		if !s.revocations.Allow(subject, 1) {
			return refusal.Unavailable.Say("There have been too many revocations for this subject. Try again shortly.")
		}
		return nil
	}
	claims, notAccessToken := s.verifier.Verify(raw, c.state.Keys.Public, time.Now())
	err = s.Store.Update(c.ctx, func(tx *store.Tx) error {
		if notAccessToken == nil {
			if err := allow(claims.ClientID, claims.Subject); err != nil {
				return err
			}
			return s.Grants.EndToken(tx, claims, event)
		}
		presented, err := s.Grants.Present(tx, c.state, raw)
		if refusal.Final(err) || err == nil && presented.IsCode() {
			return nil // the RFC counts a token that is not valid as revoked
		} else if err != nil {
			return err
		}
		if err := allow(presented.Grant.Client, presented.Grant.Person); err != nil {
			return err
		}
		return s.Grants.End(tx, presented.Grant, event)
	})
	if err == nil {
		writeJSON(c.w, http.StatusOK, &struct{}{})
	}
	return err
}
