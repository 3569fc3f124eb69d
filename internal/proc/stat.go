package proc

import (
	"bytes"
	"cmp"
	"errors"
	"os"
	"strings"
	"time"
)

// Tick is the unit of the times in stat files: USER_HZ is 100 on every architecture we run on.
const Tick = 10 * time.Millisecond

// ErrMalformed means that a file did not have the kernel's format.
var ErrMalformed = errors.New("malformed proc file")

// Stat is the part of a process's or thread's stat file that the agent uses.
type Stat struct {
	// Name points into the text that was parsed.
	Name          []byte
	State         byte
	Parent, Group int
	KernelThread  bool
	Faults        int64
	// CPU is the task's own, and ChildCPU that of the descendants it has waited for.
	CPU, ChildCPU time.Duration
	Threads       int
	// Started tells a process from an earlier one with its pid.
	Started int64
	RSS     int64
	// Image changes when the process replaces its program. It is 0 where the kernel does not tell.
	Image int64
}

// Running reports whether the task is on a processor or waiting for one.
func (s *Stat) Running() bool { return s.State == 'R' }

// ProgramName cuts a task's name to its first word. What follows in a title may be arguments, which stay in the sandbox.
func ProgramName(name string) string {
	name, _, _ = strings.Cut(name, " ")
	return cmp.Or(strings.TrimSuffix(name, ":"), "[unnamed]")
}

// ParseStat parses a stat file; proc_pid_stat(5) numbers the fields.
func ParseStat(text []byte) (Stat, error) {
	// The name may itself hold spaces and parentheses.
	nameStart, nameEnd := bytes.IndexByte(text, '('), bytes.LastIndexByte(text, ')')
	if nameStart < 0 || nameEnd < nameStart || len(text) < nameEnd+4 {
		return Stat{}, ErrMalformed
	}
	const lastField, kernelThreadFlag = 28, 0x00200000
	var fields [lastField + 1]int64
	field := 3
	for _, c := range text[nameEnd+3:] {
		if c >= '0' && c <= '9' {
			fields[field] = fields[field]*10 + int64(c-'0')
		} else if c == ' ' {
			if field++; field > lastField {
				break
			}
		}
	}
	if field <= lastField {
		return Stat{}, ErrMalformed
	}
	var image int64
	if code, stack := fields[26], fields[28]; stack != 0 {
		image = code ^ stack
	}
	return Stat{
		Image:        image,
		Name:         text[nameStart+1 : nameEnd],
		State:        text[nameEnd+2],
		Parent:       int(fields[4]),
		Group:        int(fields[5]),
		KernelThread: fields[9]&kernelThreadFlag != 0,
		Faults:       fields[10] + fields[12],
		CPU:          time.Duration(fields[14]+fields[15]) * Tick,
		ChildCPU:     time.Duration(fields[16]+fields[17]) * Tick,
		Threads:      int(fields[20]),
		Started:      fields[22],
		RSS:          fields[24] * int64(os.Getpagesize()),
	}, nil
}
