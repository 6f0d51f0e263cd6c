package report

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/emas/emas/internal/check"
	"github.com/emas/emas/internal/contract"
	"github.com/emas/emas/internal/finding"
	"github.com/emas/emas/internal/receipt"
	"github.com/emas/emas/internal/registry"
)

// Guards report at least twice a minute.
const silence = 5 * time.Minute

func (a *answer) reach() {
	for _, role := range a.Server.RoleNames() {
		a.recorded("role", role+" has "+strings.Join(a.Server.ScopesOf(role), ", "))
	}
	if len(a.List) == 0 {
		a.recorded("role", "no role has access")
	}
	if a.Server.External == nil {
		detail := "an access token lasts " + inWords(a.Lifetime)
		if other := a.Server.IdJagTokenLifetime; other != nil {
			detail += ", or " + inWords(other.AsDuration()) + " if it was given for an ID-JAG"
		}
		a.recorded("lifetime", detail)
	}
	a.checked("baseline", "revocation")
	a.offboarding()
}

func (a *answer) offboarding() {
	const shown = 3
	var confirmed, open int
	for _, o := range a.Offboardings {
		r := o.Receipt
		detail := fmt.Sprintf("receipt %s, from %s: %s", r.Id, r.Source, finding.Label(o.State))
		if o.State == receipt.Confirmed {
			if confirmed++; confirmed <= shown {
				a.Add(r.Committed.AsTime(), "offboarding", finding.Pass, detail, "")
			}
		} else if open++; open <= shown {
			a.Add(r.Committed.AsTime(), "offboarding", finding.Warn, detail, "see `emas receipts show "+r.Id+"`")
		}
	}
	if confirmed+open == 0 {
		a.unknown("offboarding", "no recent receipt shows an offboarding here", "rehearse one with `emas users offboard`")
	} else {
		a.recorded("offboarding", fmt.Sprintf("guards confirmed %d of the %d offboardings among the latest %d receipts", confirmed, confirmed+open, Receipts))
	}
}

func (a *answer) toolCalls() {
	switch u := a.Usage; {
	case u.Since.IsZero():
		a.unknown("guard", "no guard has reported", "put the server behind `emas gateway` or the guard")
	case a.Now.Sub(u.Reported) > silence:
		a.Add(u.Reported, "guard", finding.Warn, "its guards have stopped reporting", "see that the gateway or guard is running")
	default:
		a.Add(u.Reported, "guard", finding.Pass, "a guard judges and logs calls, and has reported since "+u.Since.Format(time.DateOnly), "")
	}
	if a.Server.Enforcement.GetPinned() {
		a.recorded("pinning", "a new or changed tool is hidden until it is approved")
	} else {
		a.Add(time.Time{}, "pinning", finding.Warn, "the server can change its tools with no review", "approve a contract, and set `enforcement: {pinned: true}`")
	}
	a.checked("headers")

	offered := a.Seen
	if a.Server.Enforcement.GetPinned() || offered.Time.IsZero() {
		offered = a.Approved
	}
	// A check that could not read the tools leaves the last sighting as it was.
	if f := a.Checked.About("contract"); f.GetStatus() == finding.Fail && f.Time.AsTime().After(a.Seen.Time) {
		a.List = append(a.List, f)
	} else if !a.Seen.Time.IsZero() {
		a.List = append(a.List, check.Drift(a.Server.Name, a.Approved.IfAny(), a.Seen.Contract, a.Seen.Time)...)
	}
	if offered.Time.IsZero() {
		a.unknown("tools", "there is no list of its tools", "run `emas contracts pull "+a.Server.Name+" FILE`, and approve the file")
	} else {
		a.unused(a.toolLists(offered))
	}
}

// toolLists gives the size of each role's list, and returns the tools that any role has.
func (a *answer) toolLists(offered registry.Contract) (granted []string) {
	sizes := map[string]int{}
	for _, t := range offered.Tools {
		compact := jsontext.Value(t.Text)
		_ = compact.Compact() // it has been parsed
		sizes[t.Name] = len(compact)
	}
	for _, role := range a.Server.RoleNames() {
		tools, size := offered.View(role, a.Server.AllowsTool(a.Server.ScopesOf(role))).Tools, 0
		for _, t := range tools {
			granted, size = append(granted, t.Name), size+sizes[t.Name]
		}
		a.Add(offered.Time, "tool_list", finding.Recorded, fmt.Sprintf("%s sees %d of %d tools, in %d bytes", role, len(tools), len(offered.Tools), size), "")
	}
	slices.Sort(granted)
	return slices.Compact(granted)
}

func (a *answer) unused(granted []string) {
	u := a.Usage
	unused := slices.DeleteFunc(granted, func(tool string) bool { return !u.Tools[tool].IsZero() })
	switch since := u.Since.Format(time.DateOnly); {
	case u.Since.IsZero():
		a.unknown("unused_tools", "only a guard sees which tools are called, and none has reported", "")
	case len(unused) == 0:
		a.Add(u.Reported, "unused_tools", finding.Pass, "every granted tool has been called since "+since, "")
	case !u.Lost.IsZero():
		a.unknown("unused_tools", "some calls were not recorded, because a limit was reached on "+u.Lost.Format(time.DateOnly), "read the guards' logs")
	default:
		a.Add(u.Reported, "unused_tools", finding.Warn, "granted, but never called since "+since+": "+contract.Reveal(strings.Join(unused, ", ")), "take away those that nobody needs")
	}
}
