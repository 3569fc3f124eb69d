package native

import "github.com/sandprof/sandprof/agent/internal/stacks/native/cfi"

// The DWARF numbers of the frame pointer and the stack pointer, and on arm64 of the link register. On
// x86-64 the numbers from 0 are rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, and r8 to r15. On arm64 x0 to x30 are 0 to 30.
const (
	FP = cfi.FP
	SP = cfi.SP
	LR = cfi.RA
)

// Registers are a thread's general registers, by their DWARF numbers, as far as they are known.
type Registers = cfi.Registers

// Snapshot is a thread at one moment.
type Snapshot struct {
	Registers
	// Stack is a copy of the stack from SP upwards.
	Stack []byte
	// Chain is the kernel's own walk of the frame pointers, if there is one: PC, then the return addresses, without context markers.
	Chain []uint64
}
