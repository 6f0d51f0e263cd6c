package main

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
)

type usage struct {
	cpu    time.Duration // so far, in the program and in the kernel
	memory float64       // resident, in MB
	faults int           // pages read from disk so far
}

// usageOf reads /proc/PID/stat, which proc(5) describes.
func usageOf(pid int) (usage, error) {
	const tick = time.Second / 100
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return usage{}, err
	}
	// The second field is the program's name, which may hold spaces.
	fromThird := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	field := func(number int) int {
		value, fieldErr := strconv.Atoi(fromThird[number-3])
		err = errors.Join(err, fieldErr)
		return value
	}
	faults, user, kernel, pages := field(12), field(14), field(15), field(24)
	return usage{time.Duration(user+kernel) * tick, float64(pages*os.Getpagesize()) / 1e6, faults}, err
}
