package console

import (
	"cmp"
	"slices"

	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/internal/policy"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

func showPeople(v *visit) error {
	found, err := v.api.ListPeople(v.ctx, &adminv1.ListPeopleRequest{EmailPrefix: v.Param("q"), PageSize: pageSize, PageToken: v.Param("page")})
	if err != nil {
		return err
	}
	var fault string
	if len(found.People) == 0 && v.Param("q") != "" && v.Param("page") == "" { // it may be an employee number or an id
		one, err := v.api.GetPerson(v.ctx, &adminv1.GetPersonRequest{User: v.Param("q")})
		if err == nil {
			found.People = append(found.People, one.Person)
		} else if fault, err = besideForm(err); err != nil {
			return err
		}
	}
	return show(v, "people.html", "People", struct {
		*adminv1.ListPeopleResponse
		Fault string
	}{found, fault})
}

type personPage struct {
	*adminv1.GetPersonResponse
	Refusals []*adminv1.Event
	Receipts []*adminv1.Receipt
}

func (v *visit) person() (*adminv1.GetPersonResponse, error) {
	return v.api.GetPerson(v.ctx, &adminv1.GetPersonRequest{User: v.r.PathValue("id")})
}

func nameOf(p *adminv1.Person) string { return cmp.Or(p.Name, p.Email, p.Subject) }

func showPerson(v *visit) error {
	const eventsRead, shown = 200, 5
	found, err := v.person()
	if err != nil {
		return err
	}
	page := personPage{GetPersonResponse: found}
	if v.Has(policy.Auditor) {
		events, err := v.api.ListEvents(v.ctx, &adminv1.ListEventsRequest{User: found.Person.Id, PageSize: eventsRead})
		if err != nil {
			return err
		}
		receipts, err := v.api.ListReceipts(v.ctx, &adminv1.ListReceiptsRequest{User: found.Person.Id, PageSize: shown})
		if err != nil {
			return err
		}
		refusals := slices.DeleteFunc(events.Events, func(e *adminv1.Event) bool { return e.Type != audit.Refused })
		page.Refusals, page.Receipts = refusals[:min(len(refusals), shown)], receipts.Receipts
	}
	return show(v, "person.html", nameOf(found.Person), page)
}

// An action is something that an admin can do to a person, once they have confirmed it.
type action struct {
	Verb, Consequence string
	scope             string
	run               func(v *visit, user, reason string) (*adminv1.Receipt, error)
}

var actions = map[string]action{
	"offboard": {
		"Offboard", "Every token and connection ends now, and every new sign-in is refused until an owner reinstates them.", policy.Offboarder,
		func(v *visit, user, reason string) (*adminv1.Receipt, error) {
			done, err := v.api.OffboardPerson(v.ctx, &adminv1.OffboardPersonRequest{User: user, Reason: reason})
			return done.GetReceipt(), err
		},
	},
	"revoke": {
		"Revoke", "Every token and connection ends now. They can sign in again at once.", policy.Offboarder,
		func(v *visit, user, reason string) (*adminv1.Receipt, error) {
			done, err := v.api.RevokePerson(v.ctx, &adminv1.RevokePersonRequest{User: user, Reason: reason})
			return done.GetReceipt(), err
		},
	},
	"reinstate": {
		"Reinstate", "Every block is lifted, and they can sign in again. No old token comes back.", policy.Owner,
		func(v *visit, user, reason string) (*adminv1.Receipt, error) {
			done, err := v.api.ReinstatePerson(v.ctx, &adminv1.ReinstatePersonRequest{User: user, Reason: reason})
			return done.GetReceipt(), err
		},
	},
}

func confirmAction(v *visit) error {
	a, ok := actions[v.r.PathValue("action")]
	if !ok {
		return errNoPage
	}
	if err := v.need(a.scope); err != nil {
		return err
	}
	found, err := v.person()
	if err != nil {
		return err
	}
	return show(v, "confirm.html", a.Verb+" "+nameOf(found.Person), struct {
		*adminv1.GetPersonResponse
		action
	}{found, a})
}

func takeAction(v *visit) error {
	a, ok := actions[v.r.PathValue("action")]
	if !ok {
		return errNoPage
	}
	receipt, err := a.run(v, v.r.PathValue("id"), v.Param("reason"))
	if err != nil {
		return err
	}
	// They could not open the receipt again: it takes an auditor, and one who is still signed in.
	if !v.Has(policy.Auditor) || v.r.PathValue("id") == v.Caller.Actor {
		return show(v, "receipt.html", "Receipt "+receipt.Id, receiptPage{Receipt: receipt})
	}
	return v.goTo(Path + "receipts/" + receipt.Id)
}
