package admin

import (
	"context"
	"encoding/base64"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"strings"

	"connectrpc.com/connect"

	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/internal/bearer"
	"github.com/emas/emas/internal/keys"
	"github.com/emas/emas/internal/privatefile"
	"github.com/emas/emas/internal/store"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

// NewBreakGlassToken returns a token for [API.BreakGlassFile].
func NewBreakGlassToken() string {
	return "emas_bg_" + base64.RawURLEncoding.EncodeToString(keys.NewSecret())
}

// breaksGlass reads the file at each call, so replacing or removing it needs no restart.
func (a *API) breaksGlass(r *http.Request) bool {
	if a.BreakGlassFile == "" {
		return false
	}
	token, err := os.ReadFile(a.BreakGlassFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		a.Logger.Error("cannot read the break-glass token", "error", err)
	}
	return bearer.Matches(r.Header, strings.TrimSpace(string(token)))
}

// auditBreakGlass writes each use to the audit file. The store gets the first of
// a run, so that a command that polls does not bury other events, and a store
// that is full does not stop the call, which may be a revocation.
func (a *API) auditBreakGlass(r *http.Request, by audit.Event) error {
	by.Type, by.Reason = "break_glass.used", "called "+r.URL.Path
	db := a.Directory.Store
	if a.breakGlassPace.Allow(by.Address, 1) {
		err := db.Update(r.Context(), func(tx *store.Tx) error { return a.Audit.Record(tx, by) })
		if err == nil {
			return nil
		}
		a.Logger.Error("a use of the break-glass token is only in the audit file", "error", err)
	}
	return db.Update(r.Context(), func(tx *store.Tx) error {
		a.Audit.Note(tx, by)
		return nil
	})
}

// RotateBreakGlassToken implements the RPC.
func (a *API) RotateBreakGlassToken(ctx context.Context, _ *adminv1.RotateBreakGlassTokenRequest) (*adminv1.RotateBreakGlassTokenResponse, error) {
	if a.BreakGlassFile == "" {
		return nil, fail(connect.CodeFailedPrecondition, "the break-glass token is switched off by admin.break_glass in emas.yaml")
	}
	if err := privatefile.Replace(a.BreakGlassFile, []byte(NewBreakGlassToken()+"\n")); err != nil {
		return nil, err
	}
	by := callFrom(ctx).by
	by.Type = "break_glass.rotated"
	err := a.Directory.Store.Update(ctx, func(tx *store.Tx) error { return a.Audit.Record(tx, by) })
	return &adminv1.RotateBreakGlassTokenResponse{File: a.BreakGlassFile}, err
}
