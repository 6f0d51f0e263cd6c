package console

import (
	"errors"
	"fmt"
	"net/http"

	"connectrpc.com/connect"
)

// A notice is a page that says why the one asked for is not shown.
type notice struct {
	status         int
	Title, Message string
}

func (n *notice) Error() string { return n.Message }

var (
	errCrossSite = &notice{http.StatusForbidden, "That came from another site", "Nothing was changed. The console takes changes only from its own pages."}
	errBadForm   = &notice{http.StatusBadRequest, "That can’t be read", fmt.Sprintf("The address or form is malformed, or the form is over %d KiB.", maxForm>>10)}
	errNoPage    = &notice{http.StatusNotFound, "There is no such page", "Check the address, or choose a page from the menu."}
)

func notFound(*visit) error { return errNoPage }

// need spares the audit log a refusal for a page that the admin only opened.
func (v *visit) need(scope string) error {
	if v.Has(scope) {
		return nil
	}
	return &notice{http.StatusForbidden, "You don’t have permission",
		"This needs the admin scope " + scope + ". An owner can give it to you in the policy; then sign in again."}
}

var noticeFor = map[connect.Code]notice{
	connect.CodePermissionDenied:   {status: http.StatusForbidden, Title: "You don’t have permission"},
	connect.CodeUnauthenticated:    {status: http.StatusForbidden, Title: "Your session has ended"},
	connect.CodeNotFound:           {status: http.StatusNotFound, Title: "Not found"},
	connect.CodeInvalidArgument:    {status: http.StatusBadRequest, Title: "That can’t be done"},
	connect.CodeFailedPrecondition: {status: http.StatusConflict, Title: "That can’t be done"},
}

// answered returns the API's own words, if it understood a call and said no.
func answered(err error) (*notice, bool) {
	rpc, ok := errors.AsType[*connect.Error](err)
	if !ok {
		return errors.AsType[*notice](err)
	}
	n, ok := noticeFor[rpc.Code()]
	n.Message = rpc.Message()
	return &n, ok
}

// besideForm returns a fault in what was typed as words, and any other error as it is.
func besideForm(err error) (string, error) {
	if n, ok := answered(err); ok && n.status != http.StatusForbidden {
		return n.Message, nil
	}
	return "", err
}

func (c *Console) fail(v *visit, err error) {
	n, ok := answered(err)
	if !ok {
		c.Logger.Error("cannot serve a page of the console", "page", v.r.Pattern, "error", err)
		n = &notice{http.StatusServiceUnavailable, "Try again in a moment", "emas could not answer, and its log says why. You have not been signed out."}
	}
	if render(v, n.status, "notice.html", n.Title, n) != nil {
		http.Error(v.w, n.Message, n.status)
	}
}
