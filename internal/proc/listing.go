package proc

import (
	"bytes"
	"encoding/binary"
)

// AppendNumbered appends the names that are numbers among a folder's entries, as getdents64 gives them.
func AppendNumbered(numbers []int, entries []byte) []int {
	const lengthOffset, nameOffset = 16, 19 // of struct linux_dirent64
	for ; len(entries) > nameOffset; entries = entries[binary.NativeEndian.Uint16(entries[lengthOffset:]):] {
		if number, ok := Number(entries[nameOffset:]); ok {
			numbers = append(numbers, int(number))
		}
	}
	return numbers
}

// ListingOffset is where to seek in /proc for the pids from first up, and perhaps a few below it.
func ListingOffset(first int) int64 {
	// Linux and gVisor both put pid N at offset N+258 of the folder, after all else.
	const offsetOfPids = 256
	if first <= 0 {
		return 0
	}
	return int64(first) + offsetOfPids
}

// NewestPID returns the pid that was given out last, or 0 where loadavg does not tell, as in gVisor.
func NewestPID(loadavg []byte) int {
	pid, _ := Number(loadavg[bytes.LastIndexByte(loadavg, ' ')+1:])
	return int(pid)
}
