package server_test

import (
	"bytes"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/need"
	"github.com/emas/emas/internal/registry"
	"github.com/emas/emas/internal/sandbox"
	"github.com/emas/emas/internal/server"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

func redisOf(t *testing.T, e *emastest.Env) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: e.Redis.Addr})
	t.Cleanup(func() { client.Close() })
	return client
}

// snapshot returns a function that takes Redis back to this moment in one step,
// as a failover to a replica that lags does, and then runs some Lua.
func snapshot(t *testing.T, e *emastest.Env) (rollBack func(then string)) {
	client := redisOf(t, e)
	dump, err := client.Eval(t.Context(), `local dump = {}
		for _, key in ipairs(redis.call('KEYS', '*')) do table.insert(dump, key); table.insert(dump, redis.call('DUMP', key)) end
		return dump`, nil).Slice()
	e.Must(err)
	return func(then string) {
		e.Must(client.Eval(t.Context(), `redis.call('FLUSHALL')
			for i = 1, #ARGV, 2 do redis.call('RESTORE', ARGV[i], 0, ARGV[i+1]) end `+then+` return 1`, nil, dump...).Err())
	}
}

func get(t *testing.T, addr, path string) *sandbox.Reply {
	t.Helper()
	reply, err := sandbox.Do(t.Context(), http.MethodGet, "http://"+addr+path, "")
	if err != nil {
		t.Fatal(err)
	}
	return reply
}

func offboard(t *testing.T, e *emastest.Env, email string) {
	_, err := e.Admin.OffboardPerson(t.Context(), &adminv1.OffboardPersonRequest{User: email})
	e.Must(err)
}

func alarm(t *testing.T, e *emastest.Env, eventType string) string {
	t.Helper()
	listed, err := e.Admin.ListEvents(t.Context(), &adminv1.ListEventsRequest{})
	e.Must(err)
	i := slices.IndexFunc(listed.Events, func(event *adminv1.Event) bool { return event.Type == eventType })
	if i < 0 {
		t.Fatalf("there is no event %s", eventType)
	}
	return listed.Events[i].Reason
}

// othersEntries is Lua for a replica that never saw the lost entries, and reuses all their numbers.
func othersEntries(t *testing.T, e *emastest.Env, wrote string) string {
	return `while redis.call('GET', '{emas}:head') ~= '` + redisOf(t, e).Get(t.Context(), "{emas}:head").Val() + `' do
		redis.call('XADD', '{emas}:log', redis.call('INCR', '{emas}:head') .. '-0', 'v', '{"at":"2100-01-01T00:00:00Z","wrote":{` + wrote + `}}')
	end redis.call('SET', '{emas}:r:journal/tip', 'another')`
}

func TestLostChangesArePutBack(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"the head goes back", "the numbers are reused"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := emastest.Start(t, emastest.Options{Redis: true})
			other, away := e.NewReplica(), e.NewReplica()
			dana, sam, noor := e.Flow(emastest.Dana).Tokens(), e.Flow(emastest.Sam).Tokens(), e.Flow(emastest.Noor, "resource", e.Wiki.URL).Tokens()
			rollBack := snapshot(t, e)
			offboard(t, e, emastest.Dana.Email)
			for range 3 { // takes his epoch ahead of the clock
				e.Revoke(emastest.Sam)
			}
			applied := e.EditPolicy(func(p *policyv1.Policy) {
				p.Clients = append(p.Clients, &policyv1.Client{Name: "new", ClientId: "new", RedirectUris: []string{"http://localhost/cb"}})
			})
			for _, r := range []*sandbox.Replica{e.Replica, other, away} {
				e.OK(get(t, r.Config.Listen, "/readyz"))
			}
			e.Dies(sam.AccessToken)
			e.Must(away.Stop())

			if name == "the numbers are reused" {
				rollBack(othersEntries(t, e, ""))
			} else {
				rollBack("")
			}
			e.Refused(e.Refresh(dana.RefreshToken), "invalid_grant")
			e.Refused(e.Refresh(sam.RefreshToken), "invalid_grant")
			e.OK(e.Refresh(noor.RefreshToken))
			if page := e.Flow(emastest.Dana).Open(); page.Status != http.StatusForbidden {
				t.Errorf("the leaver's sign-in got %v", page)
			}
			e.Works(e.Flow(emastest.Sam).Tokens().AccessToken)
			if reason := alarm(t, e, "store.changes_lost"); !strings.HasSuffix(reason, "which were put back") {
				t.Errorf("the alarm says %q", reason)
			}
			e.Must(away.Resume(t.Context())) // it knows only the store
			policy, err := away.Admin.GetPolicy(t.Context(), &adminv1.GetPolicyRequest{})
			if e.Must(err); policy.Version != applied.Version {
				t.Errorf("the policy is at version %d, want %d", policy.Version, applied.Version)
			}
		})
	}
}

func TestAnOvertakenRevocationIsMadeAgain(t *testing.T) {
	t.Parallel()
	e := emastest.Start(t, emastest.Options{Redis: true})
	sam := e.Flow(emastest.Sam).Tokens()
	rollBack := snapshot(t, e)
	for range 5 {
		e.Revoke(emastest.Sam)
	}
	e.Dies(sam.AccessToken)
	e.OK(get(t, e.Config.Listen, "/readyz"))
	rollBack(othersEntries(t, e, `"writes":[{"Key":"person/`+e.Claims(sam.AccessToken).Subject+`"}]`))
	e.Refused(e.Refresh(sam.RefreshToken), "invalid_grant")
	e.Works(e.Flow(emastest.Sam).Tokens().AccessToken)
	if reason := alarm(t, e, "store.changes_lost"); !strings.Contains(reason, "but for 1 records") {
		t.Errorf("the alarm says %q", reason)
	}
	if text := get(t, e.Config.AdminListen, "/metrics").Body; !strings.Contains(text, "emas_store_losses_total 1") {
		t.Error("the loss is not in the metrics")
	}
}

func TestAnOvertakenLeaverStaysBlocked(t *testing.T) {
	t.Parallel()
	e := emastest.Start(t, emastest.Options{Redis: true})
	sam := e.Flow(emastest.Sam).Tokens()
	rollBack := snapshot(t, e)
	offboard(t, e, emastest.Sam.Email)
	e.OK(get(t, e.Config.Listen, "/readyz"))
	rollBack(othersEntries(t, e, `"writes":[{"Key":"person/`+e.Claims(sam.AccessToken).Subject+`"}]`))
	e.Refused(e.Refresh(sam.RefreshToken), "invalid_grant")
	if page := e.Flow(emastest.Sam).Open(); page.Status != http.StatusForbidden {
		t.Errorf("the leaver's sign-in got %v", page)
	}
}

func TestAnOvertakenRegistrySignsEveryoneOut(t *testing.T) {
	t.Parallel()
	e := emastest.Start(t, emastest.Options{Redis: true})
	sam := e.Flow(emastest.Sam).Tokens()
	rollBack := snapshot(t, e)
	_, err := e.Admin.RevokeTokens(t.Context(), &adminv1.RevokeTokensRequest{Target: &adminv1.RevokeTokensRequest_Server{Server: "tickets"}})
	e.Must(err)
	e.OK(get(t, e.Config.Listen, "/readyz"))
	rollBack(othersEntries(t, e, `"writes":[{"Key":"`+registry.RecordKey()+`"}]`))
	e.Refused(e.Refresh(sam.RefreshToken), "invalid_grant")
	e.Works(e.Flow(emastest.Sam).Tokens().AccessToken)
}

func TestAnEmptiedRedisSignsNobodyOut(t *testing.T) {
	t.Parallel()
	e := emastest.Start(t, emastest.Options{Redis: true})
	tokens := e.Flow(emastest.Dana).Tokens()
	e.OK(get(t, e.Config.Listen, "/readyz"))
	bringBack := snapshot(t, e)
	e.Must(redisOf(t, e).FlushAll(t.Context()).Err())
	e.Refused(e.Refresh(tokens.RefreshToken), "temporarily_unavailable")
	if reply := get(t, e.Config.Listen, "/readyz"); reply.Status != http.StatusServiceUnavailable {
		t.Errorf("/readyz got %v", reply)
	}
	e.Must(e.Stop())
	if err := e.Resume(t.Context()); err == nil || !strings.Contains(err.Error(), "is empty") {
		t.Fatalf("starting got %v", err)
	}
	if keys := redisOf(t, e).Keys(t.Context(), "*").Val(); len(keys) > 0 {
		t.Errorf("emas wrote %v", keys)
	}
	e.NewReplica() // it has seen nothing, so it starts afresh
	if err := e.Resume(t.Context()); err == nil || !strings.Contains(err.Error(), "another deployment") {
		t.Fatalf("starting got %v", err)
	}
	bringBack("")
	e.Must(e.Resume(t.Context()))
	e.OK(e.Refresh(tokens.RefreshToken))
}

func TestARolledBackRedisNeedsAnAdminsWord(t *testing.T) {
	t.Parallel()
	e := emastest.Start(t, emastest.Options{Redis: true})
	other, sam := e.NewReplica(), e.Flow(emastest.Sam).Tokens()
	rollBack := snapshot(t, e)
	e.Revoke(emastest.Sam)
	e.Dies(sam.AccessToken)
	e.OK(get(t, e.Config.Listen, "/readyz"))
	e.OK(get(t, other.Config.Listen, "/readyz"))
	e.Must(errors.Join(e.Stop(), other.Stop()))
	rollBack("")

	var log bytes.Buffer
	start := func(code string) error {
		s, err := server.Start(t.Context(), server.Options{Config: e.Config, Logger: slog.New(slog.NewTextHandler(&log, nil)), AcceptDataLoss: code})
		if err != nil {
			return err
		}
		return s.Close()
	}
	refused := start("yes")
	if refused == nil || !strings.Contains(refused.Error(), "has gone back") || other.Resume(t.Context()) == nil {
		t.Fatalf("starting got %v", refused)
	}
	fresh := e.NewReplica() // it has seen nothing, and its changes accept nothing
	_, err := fresh.Admin.RotateKeys(t.Context(), &adminv1.RotateKeysRequest{})
	e.Must(errors.Join(err, fresh.Stop()))
	if other.Resume(t.Context()) == nil {
		t.Fatal("a later change passed for an admin's word")
	}
	_, code, _ := strings.Cut(strings.TrimSuffix(refused.Error(), "`"), "--accept-data-loss ")
	e.Must(start(code))
	e.Must(errors.Join(e.Resume(t.Context()), other.Resume(t.Context())))
	e.Refused(e.Refresh(sam.RefreshToken), "invalid_grant")
	again := e.Flow(emastest.Sam).Tokens()
	e.Works(again.AccessToken) // at a guard that still holds the lost cutoff
	alarm(t, e, "store.loss_accepted")

	e.Must(e.Stop())
	e.Must(start(code)) // a flag that is left behind does nothing
	e.Must(e.Resume(t.Context()))
	need.Eventually(t, "the new grant is refreshed", func() bool { return e.Refresh(again.RefreshToken).Status == http.StatusOK })
}

// After twelve hours with no critical change, the log has no entry to remember.
func TestALossIsNoticedAfterAQuietDay(t *testing.T) {
	t.Parallel()
	e := emastest.Start(t, emastest.Options{Redis: true})
	sam := e.Flow(emastest.Sam).Tokens()
	rollBack := snapshot(t, e)
	e.Revoke(emastest.Sam)
	e.Must(e.Stop())
	e.Must(redisOf(t, e).XTrimMaxLen(t.Context(), "{emas}:log", 0).Err())
	for range 2 { // the second start is judged by what the first one saw
		e.Must(errors.Join(e.Stop(), e.Resume(t.Context())))
	}
	rollBack("")
	e.Refused(e.Refresh(sam.RefreshToken), "temporarily_unavailable")
	e.Must(e.Stop())
	for _, want := range []string{"has gone back", "is empty"} {
		if err := e.Resume(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Fatalf("starting got %v, want %q", err, want)
		}
		e.Must(redisOf(t, e).FlushAll(t.Context()).Err())
	}
}
