package install

import (
	"debug/buildinfo"
	"debug/elf"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/emas/emas/internal/need"
)

var (
	slow      = flag.Bool("slow", false, "also run the tests that compile everything again")
	platforms = flag.String("platforms", "", "the OS/ARCH of each archive, with this machine's among them; by default all")
)

const (
	root    = "../.."
	module  = "github.com/emas/emas"
	version = "v0.0.1"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, file string) string {
	t.Helper()
	text, err := os.ReadFile(file)
	must(t, err)
	return string(text)
}

// run runs a command that must succeed, with some more variables, and returns its output.
func run(t *testing.T, dir string, env []string, command ...string) string {
	t.Helper()
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v: %s", strings.Join(command, " "), err, out)
	}
	return strings.TrimSpace(string(out))
}

// tagged returns a clone whose last commit is the version.
func tagged(t *testing.T) string {
	if !*slow {
		t.Skip("runs only with -slow")
	}
	clone := t.TempDir()
	run(t, root, nil, need.Program(t, "git"), "clone", "--quiet", "--no-tags", ".", clone)
	run(t, clone, nil, "git", "tag", version)
	return clone
}

// demonstrates runs the demo far from the checkout, with an empty environment.
func demonstrates(t *testing.T, binary string) {
	t.Helper()
	if said := run(t, "/", nil, binary, "version"); !strings.HasPrefix(said, "emas "+version+",") {
		t.Errorf("the version is %q", said)
	}
	run(t, t.TempDir(), nil, "env", "-i", binary, "demo")
}

func TestArchives(t *testing.T) {
	clone, wanted := tagged(t), strings.Fields(*platforms)
	run(t, clone, nil, append([]string{filepath.Join(clone, "deploy", "release"), version}, wanted...)...)
	if len(wanted) == 0 {
		wanted = []string{"linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64", "windows/amd64", "windows/arm64"}
	}
	dist, unpacked := filepath.Join(clone, "dist"), t.TempDir()
	if checked := run(t, dist, []string{"LC_ALL=C"}, "sha256sum", "--check", "emas-"+version+".sha256"); strings.Count(checked, ": OK") != len(wanted) {
		t.Errorf("want %d checksums, got:\n%s", len(wanted), checked)
	}
	for _, platform := range wanted {
		system, arch, _ := strings.Cut(platform, "/")
		name, binary := "emas-"+version+"-"+system+"-"+arch, "emas"
		if system == "windows" {
			run(t, unpacked, nil, need.Program(t, "unzip"), "-q", filepath.Join(dist, name+".zip"))
			binary += ".exe"
		} else {
			run(t, unpacked, nil, "tar", "-xf", filepath.Join(dist, name+".tar.gz"))
		}
		info, err := buildinfo.ReadFile(filepath.Join(unpacked, name, binary))
		must(t, err)
		if built := info.String(); !strings.Contains(built, "GOOS="+system+"\n") || !strings.Contains(built, "GOARCH="+arch+"\n") {
			t.Errorf("%s was built with %v", name, info.Settings)
		}
		for _, file := range []string{"LICENSE", "docs/operations.md", "deploy/systemd/emas.service"} {
			read(t, filepath.Join(unpacked, name, file))
		}
	}
	must(t, os.RemoveAll(clone))
	demonstrates(t, filepath.Join(unpacked, "emas-"+version+"-linux-"+runtime.GOARCH, "emas"))
}

func TestGoInstallFromGit(t *testing.T) {
	clone, bin := tagged(t), t.TempDir()
	downloads := filepath.Join(run(t, root, nil, "go", "env", "GOMODCACHE"), "cache", "download")
	run(t, t.TempDir(), []string{
		"GOPRIVATE=" + module, "GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + clone + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
		// The made-up version stays out of the real module cache, which stands in for the network.
		"GIT_ALLOW_PROTOCOL=file", "GOMODCACHE=" + t.TempDir(), "GOPROXY=file://" + downloads, "GOSUMDB=off",
		"GOFLAGS=-modcacherw -trimpath", "CGO_ENABLED=0", "GOBIN=" + bin,
	}, "go", "install", module+"/cmd/emas@latest")
	must(t, os.RemoveAll(clone))
	demonstrates(t, filepath.Join(bin, "emas"))
}

// The image has nothing but the binary, so that must ask for no loader and no library.
func TestTheImagesBinaryIsStatic(t *testing.T) {
	clone, out := tagged(t), t.TempDir()
	line := regexp.MustCompile(`(?m)^RUN (.*go build.*)$`).FindStringSubmatch(read(t, clone+"/deploy/container/Dockerfile"))
	if line == nil {
		t.Fatal("the Dockerfile has no go build")
	}
	run(t, clone, []string{"VERSION=" + version}, "sh", "-c", strings.ReplaceAll(line[1], "/out/", out+"/"))
	binary, err := elf.Open(out + "/emas")
	must(t, err)
	defer binary.Close()
	if slices.ContainsFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP || p.Type == elf.PT_DYNAMIC }) {
		t.Error("the binary is linked dynamically")
	}
	demonstrates(t, out+"/emas")
}

func TestAnotherModuleGetsOnlyTheGuard(t *testing.T) {
	t.Parallel()
	checkout, err := filepath.Abs(root)
	must(t, err)
	dir := t.TempDir()
	for name, text := range map[string]string{
		// With all our requirements listed, nothing has to be looked up.
		"go.mod": strings.Replace(read(t, root+"/go.mod"), module, "example.com/server", 1) + "require " + module + " v0.0.0\nreplace " + module + " => " + checkout,
		"go.sum": read(t, root+"/go.sum"),
		"main.go": `package main
			import "` + module + `/authz/guard"
			func main() { _, err := guard.New(guard.Config{}); println(err.Error()) }`,
	} {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	run(t, dir, []string{"GOPROXY=off", "GOWORK=off"}, "go", "build", "-o", "server")
	if said := run(t, dir, nil, dir+"/server"); !strings.Contains(strings.ToLower(said), "issuer") {
		t.Errorf("a guard with no settings said %q", said)
	}
	info, err := buildinfo.ReadFile(dir + "/server")
	must(t, err)
	linked := info.String()
	if banned := regexp.MustCompile(`.*(fosite|redis|bbolt).*`).FindAllString(linked, -1); banned != nil || !strings.Contains(linked, "go-jose") {
		t.Errorf("it links %q, among:\n%s", banned, linked)
	}
}
