package native

// The DWARF numbers of the stack pointer and the frame pointer. From 0 they are
// rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, and r8 to r15.
const (
	FP = 6
	SP = 7
)
