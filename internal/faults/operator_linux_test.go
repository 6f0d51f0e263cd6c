package faults

import (
	"context"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/need"
	"github.com/emas/emas/internal/sandbox"
	"github.com/emas/emas/internal/yamlfile"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

// refusal returns what a command says that must fail.
func (l *lab) refusal(r *replica, args ...string) string {
	l.t.Helper()
	ctx, cancel := context.WithTimeout(l.t.Context(), patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, l.binary, append(args, "--config", r.ConfigFile)...)
	out, _ := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() <= 0 {
		l.t.Fatalf("emas %s was not refused: %s", args, out)
	}
	return string(out)
}

func (l *lab) requireSaid(text, want string) {
	l.t.Helper()
	if !strings.Contains(text, want) {
		l.t.Errorf("%q is not in %.3000q", want, text)
	}
}

func TestAcceptingDataLoss(t *testing.T) {
	t.Parallel()
	l := newLab(t, emastest.Binary(t), standalone(t))
	before := l.Flow(bystander).Tokens()
	policy, err := l.Admin.GetPolicy(t.Context(), &adminv1.GetPolicyRequest{})
	l.Must(err)
	for _, r := range l.replicas {
		need.Kill(r.cmd)
	}
	l.Must(l.redis.primary().direct.FlushAll(t.Context()).Err())

	first := l.replicas[0]
	code := regexp.MustCompile("`emas serve (--accept-data-loss) (\\w+)`").FindStringSubmatch(l.refusal(first, "serve"))
	if code == nil {
		t.Fatal("the refusal gives no command to go on with")
	}
	l.requireSaid(l.refusal(first, "serve", "--accept-data-loss", "yes"), "is empty")
	first.flags = code[1:]
	for _, r := range l.replicas { // the others need no flag
		l.start(r)
	}
	_, err = l.Admin.ApplyPolicy(t.Context(), &adminv1.ApplyPolicyRequest{Policy: policy.Policy})
	l.Must(err)
	l.Refused(l.Refresh(before.RefreshToken), "invalid_grant")
	after := l.Flow(bystander).Tokens()
	l.restart(first) // a flag that is left behind does nothing
	l.OK(l.Refresh(after.RefreshToken))
	need.Kill(first.cmd)
	if n := strings.Count(first.log.String(), "went on with a Redis that has lost data"); n != 1 {
		t.Errorf("the loss was logged %d times", n)
	}
}

func TestAReplicaWithoutTheNextMasterKeySaysSo(t *testing.T) {
	t.Parallel()
	l := newLab(t, emastest.Binary(t), standalone(t))
	tokens, first, forgotten := l.Flow(bystander).Tokens(), l.replicas[0], l.replicas[2]
	giveKey := func(r *replica) {
		r.Config.Keys = &configv1.Keys{NextMasterKey: strings.Repeat("B", 42) + "A="}
		text, err := yamlfile.Encode(r.Config)
		l.Must(err)
		l.Must(os.WriteFile(r.ConfigFile, text, 0o600))
		need.Kill(r.cmd)
		l.start(r)
	}
	giveKey(first)
	giveKey(l.replicas[1])
	l.requireSaid(l.refusal(forgotten, "keys", "rotate-master", "--yes"), "there is no keys.next_master_key")
	l.requireSaid(l.refusal(first, "keys", "rotate-master"), "will stop serving")
	l.Must(exec.Command(l.binary, "keys", "rotate-master", "--yes", "--config", first.ConfigFile).Run())

	await(t, "the balancer leaves it out", func() bool { return !l.balancer.uses(forgotten.Config.Listen) })
	direct, err := sandbox.PostForm(t.Context(), forgotten.URL+"/token", emastest.RefreshForm(tokens.RefreshToken))
	l.Must(err)
	l.Refused(direct, "temporarily_unavailable")
	metrics, err := sandbox.Do(t.Context(), http.MethodGet, "http://"+forgotten.Config.AdminListen+"/metrics", "")
	l.Must(err)
	l.requireSaid(metrics.Body, "\nemas_store_up 0\n")
	need.Kill(forgotten.cmd)
	l.requireSaid(forgotten.log.String(), "the master key is not the one")
	l.requireSaid(l.refusal(forgotten, "serve"), "the master key is not the one")

	giveKey(forgotten)
	direct, err = sandbox.PostForm(t.Context(), forgotten.URL+"/token", emastest.RefreshForm(tokens.RefreshToken))
	l.Must(err)
	l.OK(direct)
}
