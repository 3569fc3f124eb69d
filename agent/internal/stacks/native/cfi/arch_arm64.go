package cfi

// The DWARF numbers of the frame pointer, the return address and the stack pointer. x0 to x30 are 0 to 30.
const (
	FP = 29
	RA = 30
	SP = 31
)

const (
	// LinkRegister means that a call leaves its return address in a register, not on the stack.
	LinkRegister = true
	// AddressMask leaves of a return address what is not its signature.
	AddressMask = 1<<48 - 1
)
