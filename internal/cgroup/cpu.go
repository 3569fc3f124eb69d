package cgroup

import (
	"fmt"
	"os"
	"path"
)

// CPULimit returns the CPU quota, in thousandths of a processor, of the cgroup that a container
// has mounted at dir. It is 0 if there is none, as at the top of a whole machine's hierarchy.
func CPULimit(dir string) int {
	read := func(name string) string {
		text, _ := os.ReadFile(path.Join(dir, name)) // no text is no limit
		return string(text)
	}
	text := read("cpu.max")
	if text == "" {
		text = read("cpu/cpu.cfs_quota_us") + " " + read("cpu/cpu.cfs_period_us")
	}
	var quota, period int32
	if _, err := fmt.Sscan(text, &quota, &period); err != nil || quota <= 0 || period < 1000 {
		return 0
	}
	const most = 1000 << 16
	return int(min(int64(quota)*1000/int64(period), most))
}
