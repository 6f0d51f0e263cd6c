package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/emas/emas/internal/sandbox"
)

func init() {
	scriptCommands["consent"] = scriptCommand{"SUBJECT URL", (*script).consent}
	scriptCommands["private"] = scriptCommand{"FILE", (*script).private}
	scriptCommands["exits"] = scriptCommand{"STATUS ARGUMENTS", (*script).exits}
}

// consent signs in and approves, and takes the answer back to the command that waits for it.
func (s *script) consent(args []string) error {
	browser := sandbox.NewBrowser(args[0])
	back, err := browser.Authorize(s.t.Context(), args[1])
	if strings.Contains(args[1], "user_code") {
		return nil // a device's answer is a page, and the command says whether it worked
	}
	s.Check(err)
	_, err = sandbox.Do(s.t.Context(), "GET", back.String(), "")
	return err
}

func (s *script) private(args []string) error {
	info, err := os.Stat(s.MkAbs(args[0]))
	if err == nil && info.Mode().Perm() != 0o600 {
		return fmt.Errorf("its mode is %v", info.Mode())
	}
	return err
}

// exits runs emas, and requires an exit status.
func (s *script) exits(args []string) error {
	s.Check(s.spawn(args[1:]))
	if err := s.reap(nil); fmt.Sprint(s.spawned.ProcessState.ExitCode()) != args[0] {
		return fmt.Errorf("the status is not %s: %w", args[0], err)
	}
	return nil
}
