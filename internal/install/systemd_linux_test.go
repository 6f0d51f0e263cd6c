package install

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/need"
)

func TestSystemdUnit(t *testing.T) {
	t.Parallel()
	analyze := need.Program(t, "systemd-analyze")
	e := emastest.Start(t, emastest.Options{})
	e.Must(e.Stop())
	text := strings.NewReplacer("/usr/local/bin/emas", emastest.Binary(t), "/etc/emas/emas.yaml", e.ConfigFile).Replace(read(t, root+"/deploy/systemd/emas.service"))
	unit := filepath.Join(t.TempDir(), "emas.service")
	e.Must(os.WriteFile(unit, []byte(text), 0o644))
	// An unknown key gets a warning, and no failure.
	if warnings := run(t, "/", nil, analyze, "verify", unit); strings.Contains(warnings, "emas.service") {
		t.Error(warnings)
	}
	run(t, "/", nil, analyze, "security", "--offline=true", "--threshold=15", unit) // of 100

	command := strings.Fields(regexp.MustCompile(`(?m)^ExecStart=(.*)`).FindStringSubmatch(text)[1])
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir, cmd.Env = "/", []string{}
	emastest.StartLogged(t, cmd)
	need.Listening(t, e.Config.AdminListen)
	e.Flow(emastest.Dana).Tokens()
	e.Must(cmd.Process.Signal(syscall.SIGTERM))
	if err := cmd.Wait(); err != nil {
		t.Errorf("stopping it counts as a failure: %v", err)
	}
}
