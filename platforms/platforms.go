// Package platforms tells what kind of sandbox a process is in, from its files alone.
package platforms

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"io/fs"
	"strconv"
	"strings"
)

// Tier is a kind of isolation.
type Tier string

// The tiers that are detected.
const (
	None      Tier = "none"
	Container Tier = "container"
	GVisor    Tier = "gvisor"
)

// firstPIDNamespace is the fixed name of the namespace that a kernel boots in.
const firstPIDNamespace = "pid:[4026531836]"

// DetectTier looks at the file system whose top is root.
func DetectTier(root fs.FS) Tier {
	// Before it named itself, gVisor gave one build date for every version.
	version := read(root, "proc/version")
	if exists(root, "proc/sentry-meminfo") || strings.Contains(version, "gvisor") || strings.Contains(version, "Sun Jan 10 15:06:54 PST 2016") {
		return GVisor
	}
	// Marker files such as /.dockerenv prove nothing: machines built from images keep them.
	if namespace, err := fs.ReadLink(root, "proc/self/ns/pid"); err == nil && namespace != firstPIDNamespace {
		return Container
	}
	return None
}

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
	if DetectTier(root) == GVisor {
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

func read(root fs.FS, name string) string {
	text, _ := fs.ReadFile(root, name)
	return strings.TrimSpace(string(text))
}

func exists(root fs.FS, name string) bool {
	_, err := fs.Stat(root, name)
	return err == nil
}
