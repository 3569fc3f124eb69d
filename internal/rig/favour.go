package rig

import (
	"fmt"
	"os"
	"syscall"
	"time"
)

// favour puts a command ahead of other tests until it ends, as far as the caller's privileges allow.
// The kernel may share the processor by session first, and gVisor starts new ones as it goes.
func (p *Process) favour() {
	const nice = -15
	for {
		for _, pid := range Tree(p.Pid()) {
			_ = os.WriteFile(fmt.Sprintf("/proc/%d/autogroup", pid), fmt.Append(nil, nice), 0)
			_ = syscall.Setpriority(syscall.PRIO_PGRP, pid, nice)
		}
		select {
		case <-p.Ended():
			return
		case <-time.After(200 * time.Millisecond):
		}
	}
}
