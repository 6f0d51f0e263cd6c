package main

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/need"
)

// notRun has the reason for each command in a guide that is not run.
var notRun = map[string]string{
	"api.md: emas login --device":         "it only names the flag, which login_device.txtar runs with the addresses that it needs",
	"gateway.md: emas gateway":            "it only names the command, whose full form is run",
	"offboarding.md: emas users offboard": "it only names the command, whose full form is run",
}

var (
	blockOrSpan = regexp.MustCompile(fenced.String() + "|`((?:emas|curl) [^`]+)`")
	comment     = regexp.MustCompile(`\s+# .*`)
	optional    = regexp.MustCompile(` \[([^]]*)\]`)
)

// commandsIn returns the lines of shell in a guide that run emas or curl, from
// its blocks, tables and prose. One with [optional] parts comes without and with them.
func commandsIn(guide string) (lines []string) {
	for _, match := range blockOrSpan.FindAllStringSubmatch(guide, -1) {
		if span := match[3]; span != "" && !onlyAName(span) {
			lines = append(lines, optional.ReplaceAllString(span, ""), optional.ReplaceAllString(span, " $1"))
		}
		if match[1] != "sh" && match[1] != "" {
			continue
		}
		var exported []string
		for line := range strings.Lines(strings.ReplaceAll(match[2], "\\\n", "")) {
			line = strings.TrimSpace(comment.ReplaceAllString(line, ""))
			if variables, ok := strings.CutPrefix(line, "export "); ok {
				exported = append(exported, variables)
			} else if len(shown(line)) > 0 || strings.HasPrefix(line, "curl ") {
				lines = append(lines, strings.Join(append(exported, line), " "))
			}
		}
	}
	return slices.Compact(lines)
}

// onlyAName reports whether prose names a command, without the arguments that it needs.
func onlyAName(span string) bool {
	args := strings.Fields(span)[1:]
	_, rest, err := rootCommand().Find(args)
	return err == nil && len(rest) == 0 && parses(args) != nil
}

// Each guide has a company of its own, at which a shell runs its commands in order.
func TestTheGuidesCommandsRun(t *testing.T) {
	t.Parallel()
	need.Program(t, "bash")
	need.Program(t, "curl")
	binary := emastest.Binary(t)
	var all []string
	for name, text := range guides(t) {
		lines := slices.DeleteFunc(commandsIn(text), func(line string) bool {
			all = append(all, name+": "+line)
			return notRun[name+": "+line] != ""
		})
		if len(lines) == 0 {
			continue
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := startCompany(t, binary, text)
			for _, line := range lines {
				c.run(line)
			}
		})
	}
	for line := range notRun {
		if !slices.Contains(all, line) {
			t.Errorf("notRun has %q, which is no longer shown", line)
		}
	}
	if len(all) < 70 {
		t.Errorf("the check is not working; it found %d commands", len(all))
	}
}

var placeholder = regexp.MustCompile(`\b[A-Z0-9][A-Z0-9_-]+\b(\.\.\.|=\.\.\.)?`)

// run requires a line to exit as it should, once it has the company's addresses and values.
func (c *company) run(line string) {
	name := "curl"
	if commands := shown(line); len(commands) > 0 {
		cmd, _, _ := rootCommand().Find(commands[0])
		name = strings.TrimPrefix(cmd.CommandPath(), "emas ")
	}
	s, exact := situations[strings.TrimPrefix(line, "emas ")]
	if !exact {
		s = situations[name]
	}
	if s.prepare != nil {
		s.prepare(c)
	}
	if s.offline {
		c.Must(c.Stop())
		defer func() { c.Must(c.Resume(c.t.Context())) }()
	}
	line = placeholder.ReplaceAllStringFunc(c.addresses.Replace(line), func(word string) string { return cmp.Or(c.values[word], word) })
	// There is no terminal to confirm at, and curl takes an HTTP error for success.
	line = strings.NewReplacer("emas ", "emas --yes ", "curl ", "curl --silent --show-error --fail-with-body ").Replace(line)
	status, output := c.shell(line, s)
	if c.t.Logf("$ %s\n%.1500s", line, output); status != 0 && (status != s.status || !strings.Contains(output, s.diff)) {
		c.t.Fatalf("the exit status is %d", status)
	}
}

var signInPrompt = regexp.MustCompile(`sign in: (\S+)\n`)

func (c *company) shell(line string, s situation) (status int, output string) {
	ctx, cancel := context.WithTimeout(c.t.Context(), time.Minute)
	defer cancel()
	log, err := os.CreateTemp(c.home, "output")
	c.Must(err)
	defer log.Close()
	read := func() string {
		text, err := os.ReadFile(log.Name())
		c.Must(err)
		return string(text)
	}
	cmd := exec.CommandContext(ctx, "bash", "-c", line)
	cmd.Dir, cmd.Stdout, cmd.Stderr = c.dir, log, log
	if s.elsewhere {
		cmd.Dir = c.t.TempDir()
	}
	cmd.Env = []string{
		"PATH=" + filepath.Dir(c.binary) + string(os.PathListSeparator) + os.Getenv("PATH"), "HOME=" + c.home, "TMPDIR=" + c.home,
		"http_proxy=" + c.nowhere, "https_proxy=" + c.nowhere, "no_proxy=127.0.0.1",
	}
	cmd.Env = append(cmd.Env, c.variables...)
	need.Start(c.t, cmd)
	switch {
	case s.browse != nil:
		need.Eventually(c.t, line+" asks for a sign-in", func() bool { return signInPrompt.MatchString(read()) })
		s.browse(c, signInPrompt.FindStringSubmatch(read())[1])
	case s.until != "":
		need.Eventually(c.t, line+" prints "+s.until, func() bool { return strings.Contains(read(), s.until) })
		c.Must(cmd.Process.Signal(os.Interrupt))
	}
	_ = cmd.Wait() // the status says how it went
	return cmd.ProcessState.ExitCode(), read()
}
