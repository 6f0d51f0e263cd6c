package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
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

func isGroup(cmd *cobra.Command) bool {
	return cmd.HasSubCommands() && (cmd.Args == nil || !cmd.HasParent())
}

// parses checks a command's name, flags and number of arguments, without running it.
func parses(args []string) error {
	cmd, rest, err := rootCommand().Find(args)
	if err != nil {
		return err
	}
	if isGroup(cmd) {
		return errors.New("it names no command that does anything")
	}
	if err := cmd.ParseFlags(rest); err != nil {
		return err
	}
	return errors.Join(cmd.ValidateArgs(cmd.Flags().Args()), cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
}

// guides returns the text of each page in docs, by its file's name.
func guides(t *testing.T) map[string]string { return readAll(t, "../../docs/*.md") }

func readAll(t *testing.T, pattern string) map[string]string {
	files, _ := filepath.Glob(pattern)
	texts := map[string]string{}
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		texts[filepath.Base(file)] = string(text)
	}
	return texts
}

// These commands have nothing to ask of a server, or start their own.
var serverless = []string{"completion", "demo", "init", "version"}

func TestEveryCommandHasAnExampleAndAScript(t *testing.T) {
	t.Parallel()
	var all, served strings.Builder
	startsServer := regexp.MustCompile(`(?m)^(deploy|exec emas serve .*&)$`)
	for _, text := range readAll(t, "testdata/*.txtar") {
		all.WriteString(text)
		if at := startsServer.FindStringIndex(text); at != nil {
			served.WriteString(text[at[0]:])
		}
	}
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		name, examples := strings.TrimPrefix(cmd.CommandPath(), "emas "), shown(cmd.Example)
		if len(examples) == 0 || !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
		for _, args := range examples {
			if err := parses(args); err != nil {
				t.Errorf("the example emas %s: %v", strings.Join(args, " "), err)
			}
		}
		scripts := &served
		if slices.Contains(serverless, strings.Fields(name)[0]) {
			scripts = &all
		}
		// A line that starts with "!" is no success.
		run := regexp.MustCompile(`(?m)^(exec emas |spawn '?|exits [02] ')` + name + `( |'|$)`)
		if !isGroup(cmd) && !run.MatchString(scripts.String()) {
			t.Errorf("no script runs %s with success", cmd.CommandPath())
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
