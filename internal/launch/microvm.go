// Package launch holds what runc, runsc and QEMU are told, by sandprof compare and by the tests' rig alike.
package launch

import (
	"os"
	"regexp"
)

// MicroVM returns QEMU's flags for a machine with no devices, which ends when its guest reboots.
func MicroVM() []string {
	return []string{"-M", "microvm,rtc=on", "-nodefaults", "-no-user-config", "-display", "none", "-no-reboot", "-nic", "none"}
}

// Emulation returns the flags that run a guest without KVM, and what its kernel must then be told:
// one that does not know its clock's rate can hang while it measures it.
func Emulation() (flags []string, kernelArguments string) {
	return []string{"-accel", "tcg,tb-size=64", "-cpu", "max"}, "tsc=reliable no_timer_check tsc_early_khz=" + hostKilohertz()
}

func hostKilohertz() string {
	info, _ := os.ReadFile("/proc/cpuinfo")
	if found := regexp.MustCompile(`cpu MHz\s*: (\d+)\.(\d{3})`).FindSubmatch(info); found != nil {
		return string(found[1]) + string(found[2])
	}
	return "2000000"
}
