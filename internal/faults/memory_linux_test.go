package faults

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/emas/emas/internal/need"
)

var memoryUse = regexp.MustCompile(`(?m)^(RssAnon|VmData|VmHWM):\s*(\d+) kB`)

// capMemory has the kernel refuse a process more than limit, and logs its peak when the test ends.
// The pages of a mapped file do not count, as a container can give them back.
func (l *lab) capMemory(name string, cmd *exec.Cmd, limit uint64) {
	l.Must(unix.Prlimit(cmd.Process.Pid, unix.RLIMIT_DATA, &unix.Rlimit{Cur: limit, Max: limit}, nil))
	peak, done := map[string]int{}, make(chan struct{})
	go func() {
		defer close(done)
		for ; l.t.Context().Err() == nil; time.Sleep(20 * time.Millisecond) {
			status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
			if err != nil {
				return
			}
			for _, line := range memoryUse.FindAllStringSubmatch(string(status), -1) {
				kB, _ := strconv.Atoi(line[2]) // they are digits
				peak[line[1]] = max(peak[line[1]], kB>>10)
			}
		}
	}()
	l.t.Cleanup(func() {
		<-done
		l.t.Logf("%s took %d of its %d MiB; at most %d MiB was resident, or %d with mapped files", name, peak["VmData"], limit>>20, peak["RssAnon"], peak["VmHWM"])
	})
}

// command returns what a command says that must work under a cap.
func (l *lab) command(limit uint64, args ...string) string {
	l.t.Helper()
	var out, complaints bytes.Buffer
	cmd := exec.Command(l.binary, append(args, "--config", l.ConfigFile)...)
	cmd.Stdout, cmd.Stderr = &out, &complaints
	need.Start(l.t, cmd)
	name := "emas " + strings.Join(args[:len(args)-1], " ")
	l.capMemory(name, cmd, limit)
	// The status 2 is that of a plan with changes, and also of a crash.
	err := cmd.Wait()
	_, crash, crashed := strings.Cut(complaints.String(), "fatal error")
	if text := complaints.String(); crashed || err != nil && (cmd.ProcessState.ExitCode() != 2 || !slices.Contains(args, "plan")) {
		l.t.Fatalf("%s: %v: %.1000s", name, err, cmp.Or(crash, text[max(0, len(text)-1000):]))
	}
	return out.String()
}
