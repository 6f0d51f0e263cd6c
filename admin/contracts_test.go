package admin_test

import (
	"strings"
	"testing"

	"connectrpc.com/connect"

	"github.com/emas/emas/internal/emastest"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

func TestApprovingIsRepeatableAndRefusesToOverwrite(t *testing.T) {
	e := emastest.Start(t, emastest.Options{})
	pulled, err := e.Admin.PullContract(t.Context(), &adminv1.PullContractRequest{Server: "wiki"})
	e.Must(err)
	first, second := pulled.Live.File, strings.Replace(pulled.Live.File, "A sample tool.", "Another tool.", 1)
	approve := func(file, base string) error {
		_, err := e.Admin.ApproveContract(t.Context(), &adminv1.ApproveContractRequest{Server: "wiki", File: file, BaseSha256: &base})
		return err
	}
	e.Must(approve(first, ""))
	e.Must(approve(first, ""))
	if err := approve(second, ""); connect.CodeOf(err) != connect.CodeAborted {
		t.Errorf("a review made before the first approval: %v", err)
	}
	stored, err := e.Admin.GetContract(t.Context(), &adminv1.GetContractRequest{Server: "wiki"})
	if err != nil || stored.Approved.File != first {
		t.Fatalf("got %v, %v", stored, err)
	}
	e.Must(approve(second, stored.Approved.Sha256))
}
