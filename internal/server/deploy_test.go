package server_test

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"go.yaml.in/yaml/v4"

	"github.com/emas/emas/internal/config"
	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/need"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

const deploy = "../../deploy/"

func TestMonitoringUsesOnlyMetricsThatExist(t *testing.T) {
	t.Parallel()
	e := emastest.Start(t, limited(&configv1.Limits{RequestsPerAddress: 5}))
	if reply := get(t, e.Config.Listen, "/metrics"); reply.Status != http.StatusNotFound {
		t.Errorf("the public listener answers /metrics with %v", reply)
	}
	e.Flow(emastest.Dana).Tokens()
	need.Eventually(t, "a request is turned away", func() bool { return e.Refresh("wrong").Status == http.StatusServiceUnavailable })
	exposed := get(t, e.Config.AdminListen, "/metrics").Body
	for _, file := range []string{deploy + "monitoring/alerts.yaml", deploy + "monitoring/dashboard.json", "../../docs/operations.md"} {
		text, err := os.ReadFile(file)
		e.Must(err)
		names := regexp.MustCompile(`\b(emas|go|process)_[a-z_]+`).FindAllString(string(text), -1)
		if len(names) == 0 {
			t.Errorf("%s names no metric", file)
		}
		for _, name := range names {
			if !regexp.MustCompile(`(?m)^(# TYPE )?` + name + `[ {]`).MatchString(exposed) {
				t.Errorf("%s uses %s, which does not exist", file, name)
			}
		}
	}
}

func TestAlertRulesAndDashboardQueries(t *testing.T) {
	t.Parallel()
	var dashboard struct {
		Panels []struct {
			Targets []struct {
				Expr string `json:"expr"`
			} `json:"targets"`
		} `json:"panels"`
	}
	text, err := os.ReadFile(deploy + "monitoring/dashboard.json")
	if err := cmp.Or(err, json.Unmarshal(text, &dashboard)); err != nil || len(dashboard.Panels) == 0 {
		t.Fatalf("the dashboard has no panels: %v", err)
	}
	// promtool parses a query only as part of a rule.
	rules, file := "groups:\n- name: dashboard\n  rules:\n", filepath.Join(t.TempDir(), "dashboard.yaml")
	for i, panel := range dashboard.Panels {
		for j, target := range panel.Targets {
			rules += fmt.Sprintf("  - {record: panel_%d_%d, expr: %q}\n", i, j, strings.ReplaceAll(target.Expr, "$__rate_interval", "5m"))
		}
	}
	if err := os.WriteFile(file, []byte(rules), 0o600); err != nil {
		t.Fatal(err)
	}
	if out, err := exec.Command(need.Program(t, "promtool"), "check", "rules", deploy+"monitoring/alerts.yaml", file).CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, out)
	}
}

// secrets are the variables that the shipped configurations need.
var secrets = map[string]string{"EMAS_MASTER_KEY": strings.Repeat("A", 43) + "=", "REDIS_PASSWORD": "secret", "CORP_CLIENT_SECRET": "secret"}

// startFrom runs emas on a shipped configuration, with only its addresses and folder replaced.
func startFrom(t *testing.T, text string, env map[string]string, replacements ...string) {
	e := emastest.Start(t, emastest.Options{NoPolicy: true})
	e.Must(e.Stop())
	text = strings.NewReplacer(append(replacements, "0.0.0.0:8443", e.Config.Listen, "0.0.0.0:8444", e.Config.AdminListen,
		"/var/lib/emas", t.TempDir(), "https://idp.acme.example", e.IdP.Issuer())...).Replace(text)
	e.Must(os.WriteFile(e.ConfigFile, []byte(os.Expand(text, func(name string) string { return env[name] })), 0o600))
	cfg, err := config.Load(e.ConfigFile)
	e.Must(err)
	e.Config = cfg
	e.Reconfigure(func(cfg *configv1.Config) { cfg.AdminListen = need.Addr(t) })
	e.OK(get(t, e.Config.Listen, "/readyz"))
}

// Redis runs with the command, and emas with the file and the variables, that Compose would give them.
func TestCompose(t *testing.T) {
	t.Parallel()
	cmd := func(env map[string]string) *exec.Cmd {
		cmd := exec.Command(need.Program(t, "docker-compose"), "--file", deploy+"compose/compose.yaml", "--env-file", os.DevNull, "config")
		cmd.Env = []string{"HOME=" + t.TempDir(), "DOCKER_HOST=unix://" + filepath.Join(t.TempDir(), "none")}
		for name, value := range env {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
		return cmd
	}
	if out, err := cmd(nil).CombinedOutput(); err == nil || !strings.Contains(string(out), "is missing a value") {
		t.Errorf("with no secrets, got %v: %s", err, out)
	}
	var project struct {
		Services map[string]struct {
			Command     []string
			Environment map[string]string
			Volumes     []struct{ Source string }
		}
	}
	out, err := cmd(secrets).CombinedOutput()
	if err := cmp.Or(err, yaml.Unmarshal(out, &project)); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	emas := project.Services["emas"]
	text, err := os.ReadFile(emas.Volumes[0].Source)
	if err != nil {
		t.Fatal(err)
	}
	startFrom(t, string(text), emas.Environment, "redis:6379", need.Redis(t, project.Services["redis"].Command[1:]...).Addr)
}

func TestHelmChart(t *testing.T) {
	t.Parallel()
	helm := func(args ...string) (string, error) {
		args = append(args, deploy+"helm/emas", "--values", deploy+"helm/emas/example-values.yaml")
		out, err := exec.Command(need.Program(t, "helm"), args...).CombinedOutput()
		return string(out), err
	}
	if out, err := helm("lint", "--strict", "--set", "tlsSecret=tls"); err != nil {
		t.Errorf("%v: %s", err, out)
	}
	if out, err := helm("template", "emas", "--set", "config.redis=null"); err == nil || !strings.Contains(out, "needs config.redis") {
		t.Errorf("three replicas without Redis gave %v: %s", err, out)
	}
	redis := need.Redis(t, "--user", "emas", "on", ">secret", "~*", "+@all")
	out, err := helm("template", "emas", "--show-only", "templates/configmap.yaml",
		"--set", "config.redis.addrs={"+need.Sentinel(t, redis.Addr).Addr+"},config.redis.replicas=0")
	var configMap struct{ Data map[string]string }
	if err := cmp.Or(err, yaml.Unmarshal([]byte(out), &configMap)); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	startFrom(t, configMap.Data["emas.yaml"], secrets)
}
