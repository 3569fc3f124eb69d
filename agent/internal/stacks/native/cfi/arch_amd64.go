package cfi

// The DWARF numbers of the frame pointer, the stack pointer and the return address.
// From 0 they are rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, and r8 to r15.
const (
	FP = 6
	SP = 7
	RA = 16
)

const (
	// LinkRegister means that a call leaves its return address in a register, not on the stack.
	LinkRegister = false
	// AddressMask leaves of a return address what is not its signature.
	AddressMask = 1<<64 - 1
)
