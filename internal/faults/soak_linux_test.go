package faults

import (
	"flag"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/sandbox"
)

var soak = flag.Duration("soak", 0, "how long to soak")

// TestSoak refreshes, introspects and calls for a fixed set of sessions. Sign-ins
// and revocations are left out, because the store is meant to keep those.
func TestSoak(t *testing.T) {
	if *soak == 0 {
		t.Skip("runs only with -soak")
	}
	l := newLab(t, emastest.Binary(t), standalone(t))
	l.warmUp(rand.New(rand.NewPCG(*seed, 0)))
	stop := l.traffic(true)
	var samples [10][3]float64
	for i := range samples {
		time.Sleep(*soak / time.Duration(len(samples)))
		reply, err := sandbox.Do(t.Context(), http.MethodGet, "http://"+l.Config.AdminListen+"/metrics", "")
		l.Must(err)
		samples[i] = [3]float64{
			l.number(reply.Body, "process_resident_memory_bytes ") / 1e6, l.number(reply.Body, "go_goroutines "),
			l.number(l.redis.primary().direct.Info(t.Context(), "memory").Val(), "used_memory:") / 1e6,
		}
		t.Logf("one replica has %.1f MB and %.0f goroutines; Redis has %.2f MB", samples[i][0], samples[i][1], samples[i][2])
	}
	stop()
	for i, what := range []string{"memory", "goroutines", "the store"} {
		if early, late := samples[2][i], samples[9][i]; late > 1.3*early {
			t.Errorf("%s grew from %.1f to %.1f", what, early, late)
		}
	}
	l.report(nil)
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
