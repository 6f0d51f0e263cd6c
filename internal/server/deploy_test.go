package server_test

import (
	"cmp"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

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

func TestAlertRules(t *testing.T) {
	t.Parallel()
	if out, err := exec.Command(need.Program(t, "promtool"), "check", "rules", deploy+"monitoring/alerts.yaml").CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, out)
	}
}

// startFrom runs emas on a shipped configuration, with only its addresses, folder and secrets replaced.
func startFrom(t *testing.T, text string, replacements ...string) {
	e := emastest.Start(t, emastest.Options{NoPolicy: true})
	e.Must(e.Stop())
	text = strings.NewReplacer(append(replacements, "0.0.0.0:8443", e.Config.Listen, "0.0.0.0:8444", e.Config.AdminListen,
		"/var/lib/emas", t.TempDir(), "https://idp.acme.example", e.IdP.Issuer())...).Replace(text)
	secrets := map[string]string{"EMAS_MASTER_KEY": strings.Repeat("A", 43) + "="}
	e.Must(os.WriteFile(e.ConfigFile, []byte(os.Expand(text, func(name string) string { return cmp.Or(secrets[name], "secret") })), 0o600))
	cfg, err := config.Load(e.ConfigFile)
	e.Must(err)
	e.Config = cfg
	e.Reconfigure(func(cfg *configv1.Config) { cfg.AdminListen = need.Addr(t) })
	e.OK(get(t, e.Config.Listen, "/readyz"))
}

func TestComposeConfiguration(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile(deploy + "compose/emas.yaml")
	if err != nil {
		t.Fatal(err)
	}
	startFrom(t, string(text), "redis:6379", need.Redis(t, "--requirepass", "secret").Addr)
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
	startFrom(t, configMap.Data["emas.yaml"])
}
