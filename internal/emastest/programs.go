package emastest

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/emas/emas/internal/need"
)

func goTool(t testing.TB, args ...string) string {
	t.Helper()
	cmd := exec.Command("go", args...)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("go %s: %v", strings.Join(args, " "), err)
	}
	return strings.TrimSpace(string(out))
}

// Binary builds emas and returns its path.
func Binary(t testing.TB) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "emas")
	goTool(t, "build", "-o", path, "github.com/emas/emas/cmd/emas")
	return path
}

// Node returns a command that runs Node.js in the folder where the npm
// packages for tests are installed.
func Node(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	node := need.Program(t, "node")
	version, err := exec.Command(node, "--print", "parseInt(process.versions.node)").Output()
	if major, _ := strconv.Atoi(strings.TrimSpace(string(version))); err != nil || major < 22 {
		need.Missing(t, "Node.js 22 or later")
	}
	cmd := exec.Command(node, args...)
	cmd.Dir = filepath.Join(goTool(t, "list", "-m", "-f", "{{.Dir}}"), "internal", "emastest", "node")
	if _, err := os.Stat(filepath.Join(cmd.Dir, "node_modules")); err != nil {
		need.Missing(t, "`npm ci` in internal/emastest/node")
	}
	return cmd
}
