// Package kernel counts, with eBPF, the system calls of given processes and their waits for a CPU.
// Of any other process it keeps nothing.
package kernel

import "time"

// Counts run from the first Watch of a key.
type Counts struct {
	// RunQueueDelay is how long threads were ready to run and did not. A wait counts once it is over.
	RunQueueDelay time.Duration
	Syscalls      int64
	// Missed is how many forks and waits found their table full. The other two are then too low.
	Missed int64
}
