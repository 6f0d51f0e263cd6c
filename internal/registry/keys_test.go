package registry_test

import (
	"encoding/base64"
	"io"
	"log/slog"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/internal/keys"
	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/registry"
	"github.com/emas/emas/internal/store"
	"github.com/emas/emas/internal/store/boltstore"
	"github.com/emas/emas/internal/token"
)

func TestReplicasRotateKeysOnceAndInGoodTime(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		check := func(err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		driver, err := boltstore.Open(filepath.Join(t.TempDir(), "emas.db"))
		check(err)
		defer driver.Close()
		db, logger := &store.Store{Driver: driver}, slog.New(slog.DiscardHandler)
		master, err := keys.ParseMaster(base64.StdEncoding.EncodeToString(keys.NewSecret()))
		check(err)
		var replicas [2]*registry.Registry
		for i := range replicas {
			replicas[i], err = registry.Open(t.Context(), db, audit.New(db, time.Hour, io.Discard, logger), master, policy.Deployment{}, logger)
			check(err)
		}

		schedule := keys.Schedule{Every: 24 * time.Hour, Ahead: time.Hour}
		published, lastSigned := map[string]time.Time{}, map[string]time.Time{}
		for id := range replicas[0].Cached().Keys.Public {
			published[id] = time.Now().Add(-schedule.Ahead) // nobody has cached keys before the first
		}
		var ring *keys.Ring
		for end := time.Now().Add(66 * time.Hour); time.Now().Before(end); time.Sleep(10 * time.Minute) {
			var racing sync.WaitGroup
			for _, r := range replicas {
				racing.Go(func() {
					if err := r.TendKeys(t.Context(), schedule, time.Now()); err != nil {
						t.Error(err)
					}
				})
			}
			racing.Wait()
			for _, r := range replicas {
				state, err := r.Current(t.Context())
				check(err)
				ring = state.Keys
			}
			for id := range ring.Public {
				if published[id].IsZero() {
					published[id] = time.Now()
				}
			}
			for _, algorithm := range []string{token.ES256, token.RS256} {
				id := ring.Signer(algorithm).Public().KeyID
				if lastSigned[id] = time.Now(); time.Since(published[id]) < schedule.Ahead {
					t.Fatalf("a key signs %v after it was published", time.Since(published[id]))
				}
			}
			for id, at := range lastSigned {
				if _, ok := ring.Public[id]; !ok && time.Since(at) < token.MaxLifetime+time.Hour {
					t.Fatalf("a key is gone %v after it signed", time.Since(at))
				}
			}
		}
		jwks, err := ring.AuditJWKS()
		check(err)
		forAudit, err := token.ParseKeys(jwks)
		check(err)
		if len(published) != 6 || len(lastSigned) != 6 || len(ring.Public) != 2 || len(forAudit) != 3 {
			t.Errorf("of %d keys, %d signed, %d are still published and %d verify checkpoints", len(published), len(lastSigned), len(ring.Public), len(forAudit))
		}
	})
}
