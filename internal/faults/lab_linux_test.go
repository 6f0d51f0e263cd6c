package faults

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/emas/emas/idp/idptest"
	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/need"
	"github.com/emas/emas/internal/sandbox"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

const (
	people        = 4
	webhookSecret = "a secret that only this lab knows"
	scimToken     = "another secret that only this lab knows"
)

// The bystander has signed in once, and sends no traffic.
var bystander = emastest.Sam

// A lab is one deployment: emas as processes behind a balancer, and in this
// process the identity provider, a client's host and two guards.
type lab struct {
	*emastest.Env
	t        *testing.T
	binary   string
	balancer *balancer
	redis    *group // nil for the embedded store
	replicas []*replica
	history  history
	users    []*user
	author   author
}

type replica struct {
	*sandbox.Replica
	cmd   *exec.Cmd
	flags []string     // of emas serve
	log   bytes.Buffer // through a pipe, so that a limit on files spares it
}

// outage matches the lines of a log that every fault brings.
var outage = regexp.MustCompile(`.*(answered temporarily_unavailable|only in the audit file).*\n`)

func newLab(t *testing.T, binary string, redis *group, edits ...func(*configv1.Config)) *lab {
	l := &lab{t: t, binary: binary, balancer: newBalancer(t), redis: redis}
	var accounts []idptest.User
	for i := range people {
		name := fmt.Sprint("person", i)
		accounts = append(accounts, idptest.User{Subject: name, Email: name + "@acme.example", Groups: []string{"support-team"}})
		l.users = append(l.users, &user{lab: l, account: accounts[i]})
	}
	l.Env = emastest.Start(t, emastest.Options{IdP: idptest.Options{Users: append(accounts, bystander)}, Configure: func(cfg *configv1.Config) {
		l.configure(cfg)
		for _, edit := range edits {
			edit(cfg)
		}
	}})
	l.replicas = []*replica{{Replica: l.Replica}}
	for redis != nil && len(l.replicas) < 3 {
		added := l.NewReplica()
		l.replicas = append(l.replicas, &replica{Replica: added})
		go l.balancer.watch(t.Context(), added.Config.Listen)
	}
	t.Cleanup(func() {
		for i, r := range l.replicas {
			if text := outage.ReplaceAllString(r.log.String(), ""); t.Failed() {
				t.Logf("replica %d ended its log with:\n%s", i, text[max(0, len(text)-3000):])
			}
		}
	})
	for _, r := range l.replicas {
		l.Must(r.Stop())
		l.start(r)
	}
	return l
}

func (l *lab) configure(cfg *configv1.Config) {
	go l.balancer.watch(l.t.Context(), cfg.Listen)
	cfg.Issuer, cfg.ShutdownDelay = l.balancer.URL, durationpb.New(1500*time.Millisecond)
	cfg.Lifetimes = &configv1.Lifetimes{IdpRecheck: durationpb.New(20 * time.Second), AccessToken: durationpb.New(time.Hour)}
	cfg.Webhooks = []*configv1.Webhook{{Name: "hr", Type: "bearer", Secret: webhookSecret}}
	cfg.IdentityProviders[0].ScimToken, cfg.IdentityProviders[0].AcceptIdJag = scimToken, true
	if g := l.redis; g != nil {
		cfg.MasterKey, cfg.Redis = strings.Repeat("A", 43)+"=", &configv1.Redis{Addrs: []string{g.nodes[0].front}}
		if g.sentinel != nil {
			cfg.Redis = &configv1.Redis{Mode: "sentinel", MasterName: need.MasterName, Addrs: []string{g.sentinelAddr}, Replicas: g.confirming}
		}
	}
}

// start runs a replica, and waits until it is ready and the balancer knows.
func (l *lab) start(r *replica, env ...string) {
	r.cmd = exec.Command(l.binary, append([]string{"serve", "--config", r.ConfigFile}, r.flags...)...)
	r.cmd.Env, r.cmd.Stderr = append([]string{"LANG=C"}, env...), &r.log
	need.Start(l.t, r.cmd)
	await(l.t, "a replica is ready", func() bool { return l.ready(r) })
}

func (l *lab) ready(r *replica) bool {
	reply, err := sandbox.Do(l.t.Context(), http.MethodGet, r.URL+"/readyz", "")
	return err == nil && reply.Status == http.StatusOK && l.balancer.uses(r.Config.Listen)
}

// restart is what a deployment tool does.
func (l *lab) restart(r *replica, env ...string) {
	l.Must(r.cmd.Process.Signal(syscall.SIGTERM))
	l.Must(r.cmd.Wait())
	l.start(r, env...)
}

// patience is long, because the suite judges what happened and not how soon.
const patience = 2 * time.Minute

func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	if !persist(t.Context(), holds) {
		t.Fatalf("gave up waiting until %s", what)
	}
}

// persist tries until it succeeds, as a sender does after a 503.
func persist(ctx context.Context, try func() bool) bool {
	for deadline := time.Now().Add(patience); !try(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) || ctx.Err() != nil {
			return false
		}
	}
	return true
}

const clockVariable = "FAULTS_CLOCK_OFFSET"

// binaryWithClock builds emas on a time package whose wall clock is off by the
// seconds in clockVariable. Everything is compiled again the first time.
func binaryWithClock(t *testing.T) string {
	run := func(args ...string) string {
		out, err := exec.Command("go", args...).CombinedOutput()
		if err != nil {
			t.Fatalf("go %s: %v: %s", args[0], err, out)
		}
		return strings.TrimSpace(string(out))
	}
	write := func(name string, text []byte) string {
		file := filepath.Join(t.TempDir(), name)
		if err := os.WriteFile(file, text, 0o600); err != nil {
			t.Fatal(err)
		}
		return file
	}
	dir := filepath.Join(run("env", "GOROOT"), "src", "time")
	const reading = "sec, nsec, mono := runtimeNow()\n"
	source, err := os.ReadFile(filepath.Join(dir, "time.go"))
	if !bytes.Contains(source, []byte(reading)) {
		t.Fatalf("time.Now is not as expected: %v", err)
	}
	overlay, _ := json.Marshal(map[string]map[string]string{"Replace": {
		filepath.Join(dir, "time.go"): write("time.go", bytes.ReplaceAll(source, []byte(reading), []byte(reading+"sec += clockOffset\n"))),
		filepath.Join(dir, "offset.go"): write("offset.go", []byte(`package time
import "syscall"
var clockOffset = func() int64 { s, _ := syscall.Getenv("`+clockVariable+`"); n, _ := atoi(s); return int64(n) }()`)),
	}})
	binary := filepath.Join(t.TempDir(), "emas")
	run("build", "-overlay", write("overlay.json", overlay), "-o", binary, "github.com/emas/emas/cmd/emas")
	return binary
}
