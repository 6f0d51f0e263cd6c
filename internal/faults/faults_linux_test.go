package faults

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"
	"golang.org/x/sys/unix"

	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/need"
	"github.com/emas/emas/internal/sandbox"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

var (
	seed       = flag.Uint64("seed", 1, "chooses the faults, their victims and what each client does")
	faultCount = flag.Int("faults", 0, "cause at least this many, with the slow ones; 0 is each quick one once")
)

// A fault breaks something, lets the traffic meet it, and does no more to mend
// it than a supervisor or the world would.
type fault struct {
	name  string
	cause func(l *lab, victim *replica)
}

func linger() { time.Sleep(700 * time.Millisecond) }

// until waits for the count of something to rise.
func (l *lab) until(what string) {
	before := l.history.total(what)
	await(l.t, "there are more "+what, func() bool { return l.history.total(what) > before })
}

var (
	killReplica = fault{"kill a replica", func(l *lab, r *replica) {
		need.Kill(r.cmd)
		linger()
		l.start(r)
	}}
	rollingRestart = fault{"restart each replica in turn", func(l *lab, _ *replica) {
		before := l.history.total(failures)
		for _, r := range l.replicas {
			l.restart(r)
		}
		if n := l.history.total(failures) - before; n > 0 {
			l.history.find(fmt.Sprint(n, " requests failed in a rolling restart"))
		}
	}}
	killRedis = fault{"kill the only Redis", func(l *lab, _ *replica) {
		l.redis.primary().Kill()
		linger()
		l.redis.primary().Start()
	}}
	killPrimary    = fault{"kill the Redis primary", func(l *lab, _ *replica) { l.failOver(l.redis.primary()) }}
	isolatePrimary = fault{"cut the primary off from its replicas, then kill it", func(l *lab, _ *replica) {
		old := l.redis.primary()
		old.isolated.Store(true)
		defer old.isolated.Store(false)
		linger()
		l.failOver(old)
	}}
	// This one loses acknowledged changes unless every replica confirms: the one that is not promoted goes on confirming for the old primary.
	deposePrimary = fault{"fail over from a primary that still runs", func(l *lab, _ *replica) {
		old := l.redis.primary()
		await(l.t, "a failover begins", func() bool { return l.redis.sentinel.Failover(l.t.Context(), need.MasterName).Err() == nil })
		await(l.t, "another node is the primary", func() bool { return l.redis.primary() != old })
	}}
	dropReplies = fault{"drop Redis's replies", func(l *lab, _ *replica) {
		n := l.redis.primary()
		before := n.dropped.Load()
		n.dropping.Store(true)
		defer n.dropping.Store(false)
		await(l.t, "replies have been dropped", func() bool { return n.dropped.Load() > before+10 || l.redis.primary() != n })
	}}
	fillRedis = fault{"fill Redis", func(l *lab, _ *replica) {
		direct := l.redis.primary().direct
		l.Must(direct.ConfigSet(l.t.Context(), "maxmemory", "1").Err())
		linger()
		l.until(policies) // critical commits still get through
		l.Must(direct.ConfigSet(l.t.Context(), "maxmemory", "0").Err())
	}}
	cutFeed = fault{"cut the feed", func(l *lab, _ *replica) {
		l.balancer.setFeedCut(true)
		linger()
		l.balancer.setFeedCut(false)
	}}
	stallFeed     = stall("stall the feed", time.Second)
	stallFeedLong = stall("stall the feed past the guards' bound", guardBound+3*time.Second)
	loseIdP       = fault{"take the identity provider away", func(l *lab, _ *replica) {
		l.IdP.SetOutage(true)
		linger()
		l.IdP.SetOutage(false)
	}}
	loseDocument = fault{"take a client's document away", func(l *lab, r *replica) {
		defer l.Web.Publish(l.AgentID, l.document())
		l.Web.Handle(l.AgentID, nil)
		need.Kill(r.cmd) // or its cache would hide the outage
		l.start(r)
		linger()
	}}
	offsetClock = fault{"offset a replica's clock", func(l *lab, r *replica) {
		offset := []time.Duration{20 * time.Second, -20 * time.Second}[l.history.round%2]
		l.restart(r, fmt.Sprint(clockVariable, "=", offset.Seconds()))
		reply, err := sandbox.Do(l.t.Context(), http.MethodGet, r.URL+"/healthz", "")
		l.Must(err)
		if date, _ := http.ParseTime(reply.Header.Get("Date")); (time.Until(date) - offset).Abs() > 10*time.Second {
			l.t.Fatalf("the replica's clock says %v", date)
		}
		linger()
		l.restart(r)
	}}
	failWrites = fault{"make the embedded store's writes fail", func(l *lab, r *replica) {
		var usual unix.Rlimit
		l.Must(unix.Getrlimit(unix.RLIMIT_FSIZE, &usual))
		l.Must(unix.Prlimit(r.cmd.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 1, Max: usual.Max}, nil))
		linger()
		if _, err := r.Admin.RevokePerson(l.t.Context(), &adminv1.RevokePersonRequest{User: bystander.Email}); connect.CodeOf(err) != connect.CodeUnavailable {
			l.history.find(fmt.Sprint("a revocation that could not be written got: ", err))
		}
		l.Must(unix.Prlimit(r.cmd.Process.Pid, unix.RLIMIT_FSIZE, &usual, nil))
	}}
)

func stall(name string, d time.Duration) fault {
	return fault{name, func(l *lab, _ *replica) {
		l.balancer.stalled.Store(true)
		time.Sleep(d)
		l.balancer.stalled.Store(false)
	}}
}

func (l *lab) failOver(old *node) {
	old.Kill()
	l.redis.downAfter(time.Second)
	await(l.t, "another node is the primary", func() bool { return l.redis.primary() != old })
	l.redis.downAfter(patience)
	old.Start(need.ReplicaOf(l.redis.primary().front)...)
}

func (l *lab) document() string {
	return fmt.Sprintf(`{"client_id": %q, "client_name": "Sample Agent", "redirect_uris": ["http://localhost/callback", "https://agent.example/callback"],
		"grant_types": ["authorization_code", "refresh_token"], "token_endpoint_auth_method": "none"}`, l.AgentID)
}

func TestFaults(t *testing.T) {
	t.Parallel()
	plans := []struct {
		name         string
		redis        func(*testing.T) *group
		percent      int // of a long run
		quick, other []fault
	}{
		{"sentinel", withSentinel, 50, []fault{killReplica, isolatePrimary, dropReplies, fillRedis}, []fault{killPrimary, offsetClock, cutFeed, stallFeed, loseIdP, loseDocument}},
		{"all replicas confirm", allConfirming, 10, nil, []fault{deposePrimary}},
		{"standalone", standalone, 25, []fault{rollingRestart, killRedis, loseDocument}, []fault{killReplica, dropReplies, fillRedis, offsetClock}},
		{"embedded", func(*testing.T) *group { return nil }, 15, []fault{failWrites, killReplica, cutFeed, stallFeed, loseIdP}, nil},
	}
	var binary string
	if *faultCount > 0 {
		binary = binaryWithClock(t)
	} else {
		binary = emastest.Binary(t)
	}
	for i, plan := range plans {
		t.Run(plan.name, func(t *testing.T) {
			t.Parallel()
			random, faults := rand.New(rand.NewPCG(*seed, uint64(i))), plan.quick
			if n := (*faultCount*plan.percent + 99) / 100; n > 0 {
				faults = slices.Repeat(slices.Concat(plan.quick, plan.other), n)[:n]
				faults = append(faults, stallFeedLong)
			}
			if len(faults) == 0 {
				t.Skip("runs only with -faults")
			}
			random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
			newLab(t, binary, plan.redis(t)).run(random, faults)
		})
	}
}

func (l *lab) warmUp(random *rand.Rand) {
	for _, u := range l.users {
		u.random = rand.New(rand.NewPCG(random.Uint64(), 0))
		u.judge()
	}
	l.insist("a sign-in", func() bool { return (&user{lab: l, account: bystander, random: random}).signIn(false) })
	l.author.act(l)
}

func (l *lab) run(random *rand.Rand, faults []fault) {
	h := &l.history
	l.warmUp(random)
	for _, f := range faults {
		h.round++
		l.t.Logf("round %d: %s", h.round, f.name)
		stop := l.traffic((*user).act, func() { l.author.act(l) })
		time.Sleep(time.Duration(100+random.IntN(200)) * time.Millisecond)
		f.cause(l, l.replicas[random.IntN(len(l.replicas))])
		await(l.t, "everything has recovered", func() bool {
			return l.redis.whole() && !slices.ContainsFunc(l.replicas, func(r *replica) bool { return !l.ready(r) })
		})
		stop()
		l.author.judge(l)
		for _, u := range l.users {
			u.judge()
		}
	}
	for _, u := range l.users {
		for _, s := range u.retired {
			u.check(s)
		}
	}
	l.report()
}

func (l *lab) report() {
	h, mended := &l.history, 0
	var audited []byte
	for _, r := range l.replicas {
		need.Kill(r.cmd)
		mended += strings.Count(r.log.String(), "which were put back")
		text, err := os.ReadFile(r.Config.Audit.File)
		l.Must(err)
		audited = append(audited, text...)
	}
	for _, finding := range h.findings {
		l.t.Error(finding)
		if ref := regexp.MustCompile(`"ref":"\w+"`).FindString(finding); ref != "" {
			l.t.Logf("which was audited as %s", regexp.MustCompile(".*"+ref+".*").Find(audited))
		}
	}
	l.t.Logf("seed %d: %d faults, %d failovers, %v; %d alarms of lost entries; a guard lagged by at most %v",
		*seed, h.round, l.redis.failovers(), h.counts, mended, h.longestLag.Round(time.Millisecond))
}

// A judge that finds nothing is worth something only if it can find something.
func TestTheJudgeFindsFaults(t *testing.T) {
	t.Parallel()
	l := &lab{t: t, Env: emastest.Start(t, emastest.Options{})}
	u := &user{lab: l, account: emastest.Dana, random: rand.New(rand.NewPCG(*seed, 0))}
	requireFinding := func(want string) {
		t.Helper()
		if !slices.ContainsFunc(l.history.findings, func(finding string) bool { return strings.Contains(finding, want) }) {
			t.Errorf("%q is not among %v", want, l.history.findings)
		}
	}
	u.blocked = true
	u.signIn(false)
	requireFinding("offboarded has signed in")
	s := u.sessions[0]
	s.revoked = time.Now().Add(-time.Minute)
	u.call(s)
	requireFinding("a guard took a token")
	u.refresh(s)
	requireFinding("worked after its revocation")
	s.revoked = time.Time{}
	l.Revoke(emastest.Dana)
	u.refresh(s)
	requireFinding("was refused")
	u.blocked = false
	flow := l.Flow(emastest.Dana)
	u.spent = []url.Values{flow.Redemption(flow.Code())} // as if the store had lost its redemption
	u.replay()
	requireFinding("spent twice")
}
