package tree

import "time"

// Exit is the kernel's word of a process that has ended, which no look need have seen.
type Exit struct {
	PID, Parent int
	// Program is the last one that it ran, and is empty if it was running that before the witness came.
	Program string
	Life    time.Duration
	// CPU is that of all its threads, without its children's. Unless it is Exact, it is an estimate.
	// It is 0 for a process that is older than the witness.
	CPU   time.Duration
	Exact bool
}
