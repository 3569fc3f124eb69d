package platforms

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"io/fs"
	"strconv"
	"strings"
)

// SandboxID returns a name that every process in the sandbox arrives at: its
// host name, and a few digits that tell it from others with that name.
func SandboxID(root fs.FS) string {
	digest := sha256.Sum256([]byte(incarnation(root)))
	return cmp.Or(read(root, "proc/sys/kernel/hostname"), "sandbox") + "-" + hex.EncodeToString(digest[:4])
}

func incarnation(root fs.FS) string {
	// Older gVisor has no boot id and names a namespace anew at each look,
	// but its proc files keep the nanosecond at which they were mounted.
	boot := read(root, "proc/sys/kernel/random/boot_id")
	if info, err := fs.Stat(root, "proc/version"); err == nil && boot == "" {
		return strconv.FormatInt(info.ModTime().UnixNano(), 10)
	}
	if IsGVisor(root) {
		return boot
	}
	// A namespace's name is used again once it is free; the start time of its first process is not.
	const startTimeField = 19 // counted from the one after the name
	namespace, _ := fs.ReadLink(root, "proc/self/ns/pid")
	stat := read(root, "proc/1/stat")
	if fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:]); len(fields) > startTimeField {
		namespace += " " + fields[startTimeField]
	}
	return boot + " " + namespace
}
