package faults

import (
	"bytes"
	"cmp"
	"flag"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/sandbox"
	"github.com/emas/emas/internal/store"
	"github.com/emas/emas/internal/store/boltstore"
	"github.com/emas/emas/internal/store/redisstore"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

var soak = flag.Duration("soak", 0, "how long to soak")

// A sample is one replica and the store, at one time.
type sample struct {
	memory, goroutines float64
	size               float64 // of Redis's memory, or of the part of the embedded store's file that was ever used
	// The store's records and index members, by how long they are kept.
	lasting, passing, retained float64
	unswept                    int
	ended                      float64 // revocations so far, with those that a replayed code causes
}

// No key shortens how long emas keeps these, and only a revocation writes them.
var retainedKinds = map[string]time.Duration{
	"grant": 24 * time.Hour, "confirmation": 13 * time.Hour, "signal": 30 * 24 * time.Hour,
}

// TestSoak signs in, refreshes, calls and revokes. What the configuration can shorten lasts
// a tenth of the run, and so must level off. The rest may grow only with the revocations.
func TestSoak(t *testing.T) {
	if *soak == 0 {
		t.Skip("runs only with -soak")
	}
	binary := emastest.Binary(t)
	// Not with t.Parallel, which would run one after the other on one core.
	var both sync.WaitGroup
	both.Go(func() { t.Run("redis", func(t *testing.T) { soakOn(t, binary, standalone(t)) }) })
	both.Go(func() { t.Run("embedded", func(t *testing.T) { soakOn(t, binary, nil) }) })
	both.Wait()
}

func soakOn(t *testing.T, binary string, redis *group) {
	var samples [10]sample
	interval := *soak / time.Duration(len(samples))
	l := newLab(t, binary, redis, func(cfg *configv1.Config) {
		life := durationpb.New(interval)
		cfg.Lifetimes.GrantMax, cfg.Lifetimes.BrowserSession, cfg.Audit = life, life, &configv1.Audit{Retention: life}
	})
	l.warmUp(rand.New(rand.NewPCG(*seed, 0)))
	settle := func(u *user) {
		u.judge() // which takes a leaver back
		u.retired = nil
	}
	for i := range samples {
		stop := l.traffic(func(u *user) {
			if u.act(); u.random.IntN(20) == 0 {
				settle(u)
			}
		})
		time.Sleep(interval)
		stop()
		for _, u := range l.users {
			settle(u)
		}
		s := l.sample(interval)
		t.Logf("one replica has %.1f MB and %.0f goroutines; the store has %.2f MB, and %.0f lasting, %.0f passing and %.0f retained items after %.0f revocations",
			s.memory/1e6, s.goroutines, s.size/1e6, s.lasting, s.passing, s.retained, s.ended)
		samples[i] = s
	}
	l.report()

	mean := func(some []sample, of func(sample) float64) (mean float64) {
		for _, s := range some {
			mean += of(s) / float64(len(some))
		}
		return mean
	}
	early, late := samples[2:5], samples[7:]
	for what, of := range map[string]func(sample) float64{
		"memory":        func(s sample) float64 { return s.memory },
		"goroutines":    func(s sample) float64 { return s.goroutines },
		"lasting items": func(s sample) float64 { return s.lasting },
		"passing items": func(s sample) float64 { return s.passing },
	} {
		if mean(late, of) > 1.3*mean(early, of) {
			t.Errorf("%s grew from %.0f to %.0f", what, mean(early, of), mean(late, of))
		}
	}
	perRevocation := func(of func(sample) float64) float64 {
		ended := func(s sample) float64 { return s.ended }
		return (mean(late, of) - mean(early, of)) / (mean(late, ended) - mean(early, ended))
	}
	// An ended grant or a marker, a confirmation from each of two guards, and an entry in the log.
	items, size := perRevocation(func(s sample) float64 { return s.retained }), perRevocation(func(s sample) float64 { return s.size })
	t.Logf("each revocation added %.1f retained items, and %.0f bytes to the store", items, size)
	// Redis drops a record as it expires. The file grows until the second sweep.
	tooShort := redis == nil && 3*interval < 2*time.Minute
	if tooShort {
		t.Log("the file's growth is judged only in a run of seven minutes or more")
	}
	if !(items <= 3 && (size <= 4096 || tooShort)) {
		t.Error("the store grew by more than revocations explain")
	}
	if n := late[len(late)-1].unswept; n > 0 {
		t.Errorf("%d items are still there long after they expired", n)
	}
}

// sample takes what expires within life, or a minute or so for codes and the like, as passing.
func (l *lab) sample(life time.Duration) sample {
	ctx := l.t.Context()
	reply, err := sandbox.Do(ctx, http.MethodGet, "http://"+l.Config.AdminListen+"/metrics", "")
	l.Must(err)
	db, size := l.openStore()
	defer db.Close()
	s := sample{
		memory: l.number(reply.Body, "process_resident_memory_bytes "), goroutines: l.number(reply.Body, "go_goroutines "),
		size: size, ended: float64(l.history.total(revocations) + l.history.total(doubles)),
	}
	seen := map[[2]string]bool{}
	l.Must(db.Dump(ctx, func(item store.Item) error {
		if seen[[2]string{item.Index, item.Name}] {
			return nil
		}
		seen[[2]string{item.Index, item.Name}] = true
		kind, _, _ := strings.Cut(cmp.Or(item.Index, item.Name), "/")
		switch left := time.Until(time.UnixMilli(item.Expires)); {
		case item.Expires == 0:
			s.lasting++
		case left < -2*time.Minute: // the sweep comes each minute
			s.unswept++
		case left < 0:
		case left > life+2*time.Minute && left <= retainedKinds[kind]:
			s.retained++
		default:
			s.passing++
		}
		return nil
	}))
	return s
}

type dumpable interface {
	store.Dumper
	io.Closer
}

// openStore returns the store as it is now, and its size in bytes.
func (l *lab) openStore() (dumpable, float64) {
	if l.redis != nil {
		ctx, node := l.t.Context(), l.redis.primary()
		size := l.number(node.direct.Info(ctx, "memory").Val(), "used_memory:")
		db, err := redisstore.Open(ctx, redisstore.Options{Addrs: []string{node.Addr}, Prefix: l.Config.Redis.Prefix, Logger: slog.New(slog.DiscardHandler)})
		l.Must(err)
		return db, size
	}
	// The replica has the file locked. Two reads that agree had no commit between them.
	var data []byte
	await(l.t, "the store's file is at rest", func() bool {
		earlier := data
		var err error
		data, err = os.ReadFile(filepath.Join(l.Config.DataDir, "emas.db"))
		l.Must(err)
		return bytes.Equal(data, earlier)
	})
	file := filepath.Join(l.t.TempDir(), "emas.db")
	l.Must(os.WriteFile(file, data, 0o600))
	used := l.usedPart(file)
	l.t.Logf("the store's file has %.2f MB", float64(len(data))/1e6)
	// The file doubles, which would hide a slow growth. It must be no more than one step ahead.
	if int64(len(data)) > 2*used+64<<10 {
		l.t.Errorf("the store's file has %d bytes, and uses %d", len(data), used)
	}
	db, err := boltstore.Open(file)
	l.Must(err)
	return db, float64(used)
}

// usedPart counts free pages too, so it grows if they are not used again.
func (l *lab) usedPart(file string) (size int64) {
	db, err := bolt.Open(file, 0o600, &bolt.Options{ReadOnly: true})
	l.Must(err)
	defer db.Close()
	l.Must(db.View(func(tx *bolt.Tx) error {
		size = tx.Size()
		return nil
	}))
	return size
}

func (l *lab) number(text, label string) float64 {
	found := regexp.MustCompile(`(?m)^` + label + `(\S+)`).FindStringSubmatch(text)
	if found == nil {
		l.t.Fatalf("there is no %s", label)
	}
	n, err := strconv.ParseFloat(found[1], 64)
	l.Must(err)
	return n
}
