package native

// The DWARF numbers of the frame pointer, the link register and the stack pointer. x0 to x30 are 0 to 30.
const (
	FP = 29
	LR = 30
	SP = 31
)
