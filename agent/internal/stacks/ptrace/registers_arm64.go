package ptrace

import (
	"golang.org/x/sys/unix"

	"github.com/sandprof/sandprof/agent/internal/remote"
	"github.com/sandprof/sandprof/agent/internal/stacks/native"
)

func convert(r *unix.PtraceRegs, to *native.Registers) {
	to.PC = r.Pc
	to.Set(native.SP, r.Sp)
	for number, value := range r.Regs {
		to.Set(number, value)
	}
}

// undoInterruption can do nothing here: a call's result has overwritten its first argument, which the kernel does not show.
func undoInterruption(int, *unix.PtraceRegs, remote.Memory) {}
