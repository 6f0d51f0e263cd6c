package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/need"
)

// TestScripts runs each file in testdata against the real binary. Beside
// testscript's own commands, a script has those in scriptCommands.
func TestScripts(t *testing.T) {
	t.Parallel()
	binary := emastest.Binary(t)
	commands := map[string]func(*testscript.TestScript, bool, []string){}
	for name, command := range scriptCommands {
		commands[name] = command.run
	}
	testscript.Run(t, testscript.Params{
		Dir: "testdata", Cmds: commands, RequireUniqueNames: true, Deadline: time.Now().Add(3 * time.Minute),
		Setup: func(env *testscript.Env) error {
			t := env.T().(testing.TB)
			env.Values[scriptKey{}] = &script{t: t}
			env.Setenv("PATH", filepath.Dir(binary))
			env.Setenv("LISTEN", need.Addr(t))
			env.Setenv("ADMIN_LISTEN", need.Addr(t))
			return nil
		},
	})
}

// A script is the state of one file's run.
type script struct {
	*testscript.TestScript
	t       testing.TB
	env     *emastest.Env // once it has deployed
	spawned *exec.Cmd
}

type scriptKey struct{}

// A scriptCommand's error fails the script, unless its line starts with "!".
type scriptCommand struct {
	usage string
	do    func(s *script, args []string) error
}

var scriptCommands = map[string]scriptCommand{
	"capture":   {"NAME FILE REGEXP", (*script).capture},
	"replace":   {"FILE OLD NEW", (*script).replace},
	"unescape":  {"NAME TEXT", (*script).unescape},
	"json":      {"REGEXP", (*script).json},
	"await":     {"FILE REGEXP", (*script).await},
	"listening": {"ADDRESS", (*script).listening},
	"spawn":     {"ARGUMENTS", (*script).spawn},
	"reap":      {"", (*script).reap},

	"deploy":   {"", (*script).deploy},
	"crowd":    {"", (*script).crowd},
	"account":  {"SUBJECT EMAIL QUOTED-NAME", (*script).account},
	"publish":  {"URL REDIRECT", (*script).publish},
	"signin":   {"SUBJECT CLIENT-ID", (*script).signIn},
	"browse":   {"SUBJECT URL", (*script).browse},
	"workload": {"CLIENT FILE", (*script).workload},
	"webhook":  {"NAME", (*script).webhook},
	"active":   {"TOKEN", (*script).active},
	"post":     {"URL FORM", (*script).post},
}

func (c scriptCommand) run(ts *testscript.TestScript, negated bool, args []string) {
	if len(args) != len(strings.Fields(c.usage)) {
		ts.Fatalf("the arguments are: %s", c.usage)
	}
	s := ts.Value(scriptKey{}).(*script)
	s.TestScript = ts
	switch err := c.do(s, args); {
	case !negated:
		ts.Check(err)
	case err == nil:
		ts.Fatalf("it should have failed")
	}
}

// capture sets a variable to the first group that matches in a file, or in stdout or stderr.
func (s *script) capture(args []string) error {
	match := regexp.MustCompile("(?m)" + args[2]).FindStringSubmatch(s.ReadFile(args[1]))
	if match == nil {
		return errors.New("no match")
	}
	s.Setenv(args[0], match[1])
	return nil
}

func (s *script) replace(args []string) error {
	text := s.ReadFile(args[0])
	if !strings.Contains(text, args[1]) {
		return errors.New("no match")
	}
	return os.WriteFile(s.MkAbs(args[0]), []byte(strings.ReplaceAll(text, args[1], args[2])), 0o600)
}

// unescape sets a variable to text that is written with Go's escapes.
func (s *script) unescape(args []string) error {
	text, err := strconv.Unquote(`"` + args[1] + `"`)
	s.Setenv(args[0], text)
	return err
}

// json requires stdout to be one JSON value and nothing else, which matches once it is compact.
func (s *script) json(args []string) error {
	value := jsontext.Value(s.ReadFile("stdout"))
	s.Check(value.Compact())
	if !regexp.MustCompile(args[0]).Match(value) {
		return errors.New("no match")
	}
	return nil
}

// await waits until a file matches.
func (s *script) await(args []string) error {
	pattern := regexp.MustCompile(args[1])
	need.Eventually(s.t, args[0]+" has "+args[1], func() bool { return pattern.MatchString(s.ReadFile(args[0])) })
	return nil
}

func (s *script) listening(args []string) error {
	need.Listening(s.t, args[0])
	return nil
}

// spawn starts emas with its output in spawned.out and spawned.err. Unlike that
// of "exec &", it can be read while the command runs. Of the script's variables it gets only HOME.
func (s *script) spawn(args []string) error {
	stdout, outErr := os.Create(s.MkAbs("spawned.out"))
	stderr, errErr := os.Create(s.MkAbs("spawned.err"))
	s.Check(errors.Join(outErr, errErr))
	s.spawned = exec.Command(filepath.Join(s.Getenv("PATH"), "emas"), strings.Fields(args[0])...)
	s.spawned.Dir, s.spawned.Stdout, s.spawned.Stderr = s.MkAbs("."), stdout, stderr
	s.spawned.Env = []string{"TMPDIR=" + s.Getenv("TMPDIR"), "HOME=" + s.Getenv("HOME")}
	need.Start(s.t, s.spawned)
	return errors.Join(stdout.Close(), stderr.Close())
}

// reap waits for the spawned command, whose status and output become its own.
func (s *script) reap([]string) error {
	err := s.spawned.Wait()
	fmt.Fprint(s.Stdout(), s.ReadFile("spawned.out"))
	fmt.Fprint(s.Stderr(), s.ReadFile("spawned.err"))
	return err
}
