package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/emas/emas/internal/yamlfile"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

var (
	fenced      = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```")
	commandLine = regexp.MustCompile(`(?m)(?:^|&& |\$\(|<\(|\| )\s*(?:\w+=\S+ +)*emas( (?:"[^"]*"|'[^']*'|[^#&|<>)\n])*)`)
	word        = regexp.MustCompile(`(?:"[^"]*"|'[^']*'|\S)+`)
)

// shown returns the arguments of each emas command in some lines of shell.
func shown(shell string) (commands [][]string) {
	for _, match := range commandLine.FindAllStringSubmatch(strings.ReplaceAll(shell, "\\\n", " "), -1) {
		args := word.FindAllString(match[1], -1)
		for i := range args {
			args[i] = strings.Trim(args[i], `"'`)
		}
		commands = append(commands, args)
	}
	return commands
}

// parses checks a command's name, flags and number of arguments, without running it.
func parses(args []string) error {
	cmd, rest, err := rootCommand().Find(args)
	if err != nil {
		return err
	}
	if cmd.HasSubCommands() && !cmd.HasLocalFlags() {
		return errors.New("it names no command that does anything")
	}
	if err := cmd.ParseFlags(rest); err != nil {
		return err
	}
	return errors.Join(cmd.ValidateArgs(cmd.Flags().Args()), cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
}

// decodes accepts a whole file of any kind, or the keys of one server or provider.
func decodes(text string) error {
	var faults []error
	for _, m := range []proto.Message{&policyv1.Policy{}, &configv1.Config{}, &configv1.Gateway{}, &policyv1.Server{}, &policyv1.Role{}, &configv1.IdentityProvider{}} {
		_, err := yamlfile.Decode(string(proto.MessageName(m)), []byte(text), m, yamlfile.Options{})
		if err == nil {
			return nil
		}
		faults = append(faults, err)
	}
	return errors.Join(faults...)
}

// Other programs' files are told by a key that none of ours has at the top.
var foreignYAML = regexp.MustCompile(`(?m)^(apiVersion|services|scrape_configs|extensions|jobs|image|replicaCount):`)

func TestTheGuidesShowRealCommandsAndFiles(t *testing.T) {
	t.Parallel()
	guides, _ := filepath.Glob("../../docs/*.md")
	checked := 0
	for _, guide := range append(guides, "../../README.md") {
		text, err := os.ReadFile(guide)
		if err != nil {
			t.Fatal(err)
		}
		for _, block := range fenced.FindAllStringSubmatch(string(text), -1) {
			switch {
			case block[1] == "sh":
				for _, args := range shown(block[2]) {
					if checked++; parses(args) != nil {
						t.Errorf("%s: emas %s: %v", guide, strings.Join(args, " "), parses(args))
					}
				}
			case block[1] == "yaml" && !foreignYAML.MatchString(block[2]):
				if err := decodes(block[2]); err != nil {
					t.Errorf("%s:\n%.100s\n%v", guide, block[2], err)
				}
			}
		}
	}
	if checked < 30 || parses([]string{"policy", "plan", "x", "--no-such"}) == nil || decodes("rolls: []") == nil {
		t.Errorf("the check is not working; it found %d commands", checked)
	}
}

func TestEveryCommandHasAnExampleAndAScript(t *testing.T) {
	t.Parallel()
	files, _ := filepath.Glob("testdata/*.txtar")
	var scripts strings.Builder
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		scripts.Write(text)
	}
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		examples := shown(cmd.Example)
		if len(examples) == 0 {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
		for _, args := range examples {
			if err := parses(args); err != nil {
				t.Errorf("the example emas %s: %v", strings.Join(args, " "), err)
			}
		}
		run := regexp.MustCompile(`(exec emas |spawn '?|exits \d ')` + strings.TrimPrefix(cmd.CommandPath(), "emas ") + `\b`)
		if !cmd.HasSubCommands() && !run.MatchString(scripts.String()) {
			t.Errorf("no script runs %s", cmd.CommandPath())
		}
		for _, child := range cmd.Commands() {
			visit(child)
		}
	}
	visit(rootCommand())
}

func init() { scriptCommands["readme"] = scriptCommand{"WORDS", (*script).readme} }

var readmeFile, _ = filepath.Abs("../../README.md")

// readme runs the next of the README's commands under "Run your own", which must
// start with the words given. The word "end" requires that none is left.
func (s *script) readme(args []string) error {
	_, section, _ := strings.Cut(s.ReadFile(readmeFile), "## Run your own")
	steps, done := shown(fenced.FindStringSubmatch(section)[2]), len(s.Getenv("README_STEPS"))
	s.Setenv("README_STEPS", strings.Repeat(".", done+1))
	next := "end"
	if done < len(steps) {
		next = strings.Join(steps[done], " ")
	}
	switch {
	case !strings.HasPrefix(next, args[0]):
		return fmt.Errorf("the README's next step is %q", next)
	case next == "end":
		return nil
	case next == "serve":
		return s.spawn([]string{next})
	}
	return s.Exec("emas", steps[done]...)
}
