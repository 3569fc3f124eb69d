package compare

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
)

// Machine is the host on which a comparison ran.
type Machine struct {
	Processor string `json:"processor"`
	CPUs      int    `json:"cpus"`
	System    string `json:"system"`
}

func thisMachine() Machine {
	var name unix.Utsname
	_ = unix.Uname(&name) // It cannot fail.
	m := Machine{
		Processor: runtime.GOARCH, CPUs: runtime.NumCPU(),
		System: unix.ByteSliceToString(name.Sysname[:]) + " " + unix.ByteSliceToString(name.Release[:]),
	}
	info, _ := os.ReadFile("/proc/cpuinfo") // Without it, the architecture stands in.
	if found := regexp.MustCompile(`model name\s*: (.+)`).FindSubmatch(info); found != nil {
		m.Processor = strings.TrimSpace(string(found[1]))
	}
	return m
}

func (m Machine) String() string { return fmt.Sprintf("%d × %s, %s", m.CPUs, m.Processor, m.System) }
