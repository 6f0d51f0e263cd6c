package idptest

import (
	"fmt"
	"net/http"
)

// A refusal is an OAuth error. Only the Entra flavor shows its AADSTS number.
type refusal struct {
	code        string
	description string
	aadsts      int
}

func (p *IdP) describe(r *refusal) string {
	if p.opts.Flavor == Entra {
		return fmt.Sprintf("AADSTS%d: %s\r\nTrace ID: sample", r.aadsts, r.description)
	}
	return r.description
}

func (p *IdP) writeRefusal(w http.ResponseWriter, r *refusal) {
	body := object{}
	set(body, "error", r.code)
	set(body, "error_description", p.describe(r))
	if p.opts.Flavor == Entra {
		set(body, "error_codes", []int{r.aadsts})
	}
	status := http.StatusBadRequest
	if r.code == "invalid_client" {
		status = http.StatusUnauthorized
	}
	body.write(w, status)
}

// statusRefusal says why an account cannot sign in, or returns nil.
func statusRefusal(a *account, code string) *refusal {
	switch {
	case a == nil || a.status == deleted:
		return &refusal{code, "There is no such account.", 50034}
	case a.status == disabled:
		return &refusal{code, "The account is disabled.", 50057}
	case a.status == unassigned:
		return &refusal{code, "The user is not assigned to the application.", 50105}
	}
	return nil
}

// forcedRefusal is the answer for Behavior.RefreshError. Most numbers come as
// invalid_grant, even those that say nothing about the grant.
func forcedRefusal(aadsts int) *refusal {
	r := &refusal{"invalid_grant", "The refresh was refused.", aadsts}
	switch aadsts {
	case 50076, 50078, 50079:
		r.code = "interaction_required"
	case 70001:
		r.code = "unauthorized_client"
	case 70002, 700027:
		r.code = "invalid_client"
	}
	return r
}
