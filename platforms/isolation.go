// Package platforms tells what kind of sandbox a process is in, and whose, from
// its files and variables alone. It never uses the network.
package platforms

import (
	"io"
	"io/fs"
	"strings"
)

// Tier is a kind of isolation.
type Tier string

// The tiers that are detected. MicroVM is any guest of the VMMs below, whatever its size.
const (
	None      Tier = "none"
	Container Tier = "container"
	GVisor    Tier = "gvisor"
	MicroVM   Tier = "microvm"
)

// The runtimes that are detected. Runc stands for any OCI runtime that sets a container up as it does.
const (
	Runc            = "runc"
	Sysbox          = "sysbox"
	Runsc           = "runsc"
	Kata            = "kata"
	Firecracker     = "firecracker"
	CloudHypervisor = "cloud-hypervisor"
	QEMU            = "qemu"
)

// Isolation is the innermost boundary around a process.
type Isolation struct {
	Tier Tier
	// Runtime is empty if it is not known, and Sign is the file that told.
	Runtime, Sign string
}

// A clue is text in a file or, without text, the file itself.
type clue struct {
	tier                Tier
	runtime, file, text string
}

const acpiTable = "sys/firmware/acpi/tables/FACP"

var (
	gVisorClues = []clue{
		{GVisor, Runsc, "proc/version", "gvisor"},
		// Before it named itself, gVisor gave one build date for every version.
		{GVisor, Runsc, "proc/version", "Sun Jan 10 15:06:54 PST 2016"},
		{GVisor, Runsc, "proc/sentry-meminfo", ""},
		{GVisor, Runsc, "proc/gvisor/kernel_is_gvisor", ""},
	}
	// Marker files such as /.dockerenv prove nothing: machines built from images keep them.
	containerClues = []clue{
		{MicroVM, Kata, "proc/cmdline", "kata-containers.target"},
		{MicroVM, Kata, "proc/self/mountinfo", " kataShared "},
		{Container, Sysbox, "proc/self/mountinfo", " sysboxfs "},
		{Container, Runc, "proc/self/mountinfo", " /proc/sys ro,"},
	}
	// Only root can read the ACPI table, and a kernel may have no sysfs.
	machineClues = []clue{
		containerClues[0],
		{MicroVM, Firecracker, acpiTable, "FIRECK"},
		{MicroVM, CloudHypervisor, acpiTable, "CLOUDH"},
		{MicroVM, QEMU, acpiTable, "BOCHS "},
		{MicroVM, CloudHypervisor, "sys/class/dmi/id/sys_vendor", "Cloud Hypervisor"},
		{MicroVM, QEMU, "sys/class/dmi/id/sys_vendor", "QEMU"},
		{MicroVM, Firecracker, "sys/bus/acpi/devices/FCVMGID:00", ""},
		{MicroVM, QEMU, "proc/ioports", "QEMU0002"},
		{MicroVM, QEMU, "proc/cpuinfo", "QEMU"},
		// It can only be reset through its keyboard controller.
		{MicroVM, Firecracker, "proc/cmdline", "reboot=k"},
	}
)

// firstPIDNamespace is the fixed name of the namespace that a kernel boots in.
const firstPIDNamespace = "pid:[4026531836]"

// Detect looks at the file system whose top is root.
func Detect(root fs.FS) Isolation {
	if found, ok := firstOf(root, gVisorClues); ok {
		return found
	}
	clues, otherwise := machineClues, Isolation{Tier: None}
	if namespace, err := fs.ReadLink(root, "proc/self/ns/pid"); err == nil && namespace != firstPIDNamespace {
		clues, otherwise = containerClues, Isolation{Tier: Container, Sign: "/proc/self/ns/pid"}
	}
	if found, ok := firstOf(root, clues); ok {
		return found
	}
	return otherwise
}

// IsGVisor is quicker than Detect.
func IsGVisor(root fs.FS) bool {
	_, found := firstOf(root, gVisorClues)
	return found
}

func firstOf(root fs.FS, clues []clue) (Isolation, bool) {
	var file, text string
	for _, c := range clues {
		if c.text != "" && c.file != file {
			file, text = c.file, read(root, c.file)
		}
		if c.text == "" && exists(root, c.file) || c.text != "" && strings.Contains(text, c.text) {
			return Isolation{c.tier, c.runtime, "/" + c.file}, true
		}
	}
	return Isolation{}, false
}

// read returns the start of a file, since cpuinfo is slow on a large machine.
func read(root fs.FS, name string) string {
	most := int64(256 << 10)
	if name == "proc/cpuinfo" {
		most = 512
	}
	file, err := root.Open(name)
	if err != nil {
		return ""
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, most))
	return strings.TrimSpace(string(text))
}

func exists(root fs.FS, name string) bool {
	_, err := fs.Stat(root, name)
	return err == nil
}
