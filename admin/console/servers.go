package console

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

type serversPage struct {
	*adminv1.ListServersResponse
	alerts *adminv1.GetServerAlertsResponse
}

// Changed reports whether a server's tools wait for approval.
func (p serversPage) Changed(name string) bool {
	return slices.Contains(p.alerts.ChangedContracts, name)
}

// Silent reports whether a server has lost all of its guards.
func (p serversPage) Silent(name string) bool { return slices.Contains(p.alerts.SilentGuards, name) }

func showServers(v *visit) error {
	found, err := v.api.ListServers(v.ctx, &adminv1.ListServersRequest{NamePrefix: v.Param("q"), PageSize: pageSize, PageToken: v.Param("page")})
	if err != nil {
		return err
	}
	alerts, err := v.api.GetServerAlerts(v.ctx, &adminv1.GetServerAlertsRequest{})
	if err != nil {
		return err
	}
	return show(v, "servers.html", "Servers", serversPage{found, alerts})
}

type contractPage struct {
	*adminv1.GetContractResponse
	Digest string // of the file that the page shows the changes of
}

type diffLine struct{ Sign, Text string }

// Lines splits a unified diff for colouring.
func (contractPage) Lines(diff string) (lines []diffLine) {
	for line := range strings.Lines(diff) {
		lines = append(lines, diffLine{line[:1], line})
	}
	return lines
}

func (v *visit) contract() (contractPage, error) {
	found, err := v.api.GetContract(v.ctx, &adminv1.GetContractRequest{Server: v.r.PathValue("name")})
	return contractPage{found, digest(found.GetApproved().GetFile() + "\x00" + found.GetLastSeen().GetFile())}, err
}

func (v *visit) backToContract() error {
	return v.goTo(Path + "servers/" + url.PathEscape(v.r.PathValue("name")))
}

func showContract(v *visit) error {
	page, err := v.contract()
	if err != nil {
		return err
	}
	return show(v, "contract.html", v.r.PathValue("name"), page)
}

func pullContract(v *visit) error {
	if _, err := v.api.PullContract(v.ctx, &adminv1.PullContractRequest{Server: v.r.PathValue("name")}); err != nil {
		return err
	}
	return v.backToContract()
}

var errUnreviewed = &notice{http.StatusConflict, "The tools have changed again", "Nothing was approved. Go back, reload the page and read the new changes."}

// approveContract approves only what the admin was shown.
func approveContract(v *visit) error {
	page, err := v.contract()
	if err != nil {
		return err
	}
	if page.Digest != v.Param("digest") {
		return errUnreviewed
	}
	reviewed := &adminv1.ApproveContractRequest{Server: v.r.PathValue("name"), File: page.LastSeen.GetFile(), BaseSha256: new(page.Approved.GetSha256())}
	if _, err := v.api.ApproveContract(v.ctx, reviewed); err != nil {
		return err
	}
	return v.backToContract()
}
