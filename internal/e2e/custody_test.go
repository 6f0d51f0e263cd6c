package e2e

import (
	"bytes"
	"encoding/base64"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/keys"
	"github.com/emas/emas/internal/need"
	"github.com/emas/emas/internal/sandbox"
	"github.com/emas/emas/internal/server"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

// arrives waits for the guard to accept a token whose key may still be on its way there.
func arrives(t *testing.T, e *emastest.Env, accessToken string) {
	t.Helper()
	need.Eventually(t, "the guard accepts the token", func() bool { return e.Call(e.Tickets, "search_tickets", accessToken).Status == 200 })
}

func TestKeyRotations(t *testing.T) {
	emastest.EachStore(t, func(t *testing.T, o emastest.Options) {
		e := emastest.Start(t, o)
		rotate := func(r *adminv1.RotateKeysRequest) {
			_, err := e.Admin.RotateKeys(t.Context(), r)
			e.Must(err)
		}
		first := e.Flow(emastest.Dana).Tokens()
		rotate(&adminv1.RotateKeysRequest{})
		e.Works(first.AccessToken)
		if _, err := e.Admin.RotateKeys(t.Context(), &adminv1.RotateKeysRequest{ReplaceSecret: true}); err == nil {
			t.Error("the secret was replaced outside an emergency")
		}

		rotate(&adminv1.RotateKeysRequest{Emergency: true})
		if e.Active(first.AccessToken) {
			t.Error("a withdrawn key's token is active")
		}
		e.Dies(first.AccessToken)
		second := e.OK(e.Refresh(first.RefreshToken))
		e.Works(second.AccessToken)

		rotate(&adminv1.RotateKeysRequest{Emergency: true, ReplaceSecret: true})
		e.Dies(second.AccessToken)
		e.Refused(e.Refresh(second.RefreshToken), "invalid_grant")
		e.Works(e.Flow(emastest.Dana).Tokens().AccessToken)
	})
}

func TestTheMasterKeyRotatesAcrossReplicas(t *testing.T) {
	t.Parallel()
	next := base64.StdEncoding.EncodeToString(keys.NewSecret())
	e := emastest.Start(t, emastest.Options{Redis: true, Configure: func(cfg *configv1.Config) { cfg.Keys = &configv1.Keys{NextMasterKey: next} }})
	old, other, tokens := e.Config.MasterKey, e.NewReplica(), e.Flow(emastest.Dana).Tokens()
	_, err := other.Admin.RotateMasterKey(t.Context(), &adminv1.RotateMasterKeyRequest{})
	e.Must(err)
	tokens = e.OK(e.Refresh(tokens.RefreshToken))

	// While one replica has moved on and the other has not, each opens what the other seals.
	e.Reconfigure(func(cfg *configv1.Config) { cfg.MasterKey, cfg.Keys = next, nil })
	for _, replica := range []*sandbox.Replica{other, e.Replica, other} {
		_, err := replica.Admin.RotateKeys(t.Context(), &adminv1.RotateKeysRequest{})
		e.Must(err)
	}
	arrives(t, e, e.OK(e.Refresh(tokens.RefreshToken)).AccessToken)
	err = other.Restart(t.Context(), func(cfg *configv1.Config) { cfg.MasterKey, cfg.Keys = old, nil })
	if err == nil || !strings.Contains(err.Error(), "master key is not the one") {
		t.Errorf("with the old key alone: %v", err)
	}
}

func takeBackup(t *testing.T, e *emastest.Env) *bytes.Reader {
	stream, err := e.Admin.Backup(t.Context(), &adminv1.BackupRequest{})
	e.Must(err)
	var file []byte
	for stream.Receive() {
		file = append(file, stream.Msg().Data...)
	}
	e.Must(stream.Err())
	return bytes.NewReader(file)
}

func TestARestoreRevivesNothingAndLocksNobodyOut(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ fromRedis, toRedis bool }{
		"bbolt to bbolt": {false, false}, "bbolt to redis": {false, true}, "redis to bbolt": {true, false}, "redis to redis": {true, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := emastest.Start(t, emastest.Options{Redis: c.fromRedis, Configure: func(cfg *configv1.Config) {
				cfg.MasterKey = base64.StdEncoding.EncodeToString(keys.NewSecret())
			}})
			secret, browsed := e.ClientSecret("nightly"), e.Flow(emastest.Sam)
			dana, sam, machine := e.Flow(emastest.Dana).Tokens(), browsed.Tokens(), e.OK(e.Token(e.MachineForm(secret)))
			pending := e.Flow(emastest.Sam)
			code := pending.Code()
			file := takeBackup(t, e)
			for range 30 { // the counters run ahead of the clock, and the guard hears of it
				e.Revoke(emastest.Dana)
			}
			e.Dies(dana.AccessToken)

			e.Must(e.Stop())
			cfg := proto.CloneOf(e.Config)
			if cfg.Redis = nil; c.toRedis {
				cfg.Redis = &configv1.Redis{Addrs: []string{need.Redis(t).Addr}, Mode: "standalone", Prefix: "emas"}
			} else {
				e.Must(os.RemoveAll(filepath.Join(cfg.DataDir, "emas.db")))
			}
			_, err := server.Restore(t.Context(), server.Options{Config: cfg, Logger: slog.New(slog.DiscardHandler)}, file, func(int, int) {})
			e.Must(err)
			e.Reconfigure(func(c *configv1.Config) { c.Redis = cfg.Redis })
			restored := timestamppb.Now()

			e.Refused(e.Refresh(dana.RefreshToken), "invalid_grant")
			e.Refused(e.Refresh(sam.RefreshToken), "invalid_grant")
			e.Refused(e.Token(pending.Redemption(code)), "invalid_grant")
			e.Flow(emastest.Sam).In(browsed.Browser).Open()
			latest, err := e.Admin.ListEvents(t.Context(), &adminv1.ListEventsRequest{User: emastest.Sam.Email, Since: restored})
			if e.Must(err); len(latest.Events) == 0 || latest.Events[0].Type != audit.SignedIn {
				t.Errorf("an old cookie spared a sign-in: %v", latest)
			}
			arrives(t, e, e.Flow(emastest.Dana).Tokens().AccessToken)
			e.Works(e.OK(e.Token(e.MachineForm(secret))).AccessToken)
			for _, old := range []string{dana.AccessToken, sam.AccessToken, machine.AccessToken} {
				if e.Dies(old); e.Active(old) {
					t.Error("a token from before the restore is active")
				}
			}
		})
	}
}
