package tree

import (
	"slices"
	"time"
)

// Process is one member of the tree.
type Process struct {
	PID int
	// Program is the name of its executable.
	Program string
	Group   int
	// Born is when it was first seen, and Preexisting that it was older than the agent.
	Born        time.Duration
	Preexisting bool
	// Orphan means that the process that started it was gone when it was first seen.
	Orphan bool
	// Forked means that it still runs the program that it had from its parent.
	Forked bool
	// Running is the state of its first thread.
	Running, Zombie bool
	Threads         int
	RSS, Faults     int64
	// Active is when it was last seen to use CPU.
	Active time.Duration
	// Sampled is set by whoever reads its stacks. Running is then kept fresh even
	// while its clock stands still, which it does at the start of each burst of work.
	Sampled bool
	// Helper marks the agent's keeper, whose children count although it does not.
	Helper bool
	// Reaper is, once it has ended, the member whose counters took over its own, if any.
	Reaper *Process

	parent         int
	name           string
	started, image int64
	fingerprint    uint32
	cpu, childCPU  time.Duration
	seen           time.Duration
	// stale asks for its stat file to be read although its clock may not have moved.
	stale, reaping, gone bool
	exit                 *Exit
}

// Parent is the pid of its parent.
func (p *Process) Parent() int { return p.parent }

// CPU is its clock at the last look, less what is yet to be charged.
func (p *Process) CPU() time.Duration { return p.cpu }

// Charge is CPU time to be put down to a program.
type Charge struct {
	// Process is nil for time that was found after the process had ended.
	Process *Process
	// Origin is then that process, or the parent of ones that were never seen, if known.
	Origin  *Process
	Program string
	CPU     time.Duration
}

// Changes are what one look found. They last until the next.
type Changes struct {
	Charges []Charge
	// Started holds the processes that are new or have a new program, parents before their children.
	Started []*Process
	Ended   []*Process
	// Unseen are the processes that came and went between two looks, as far as a Witness told.
	Unseen []Exit
	// CPU sums the charges.
	CPU time.Duration
	// Restored means that every process was made anew from a snapshot, as CRIU does, with its counters at zero.
	Restored bool
}

// Churned reports whether any process came or went, seen or not.
func (c *Changes) Churned() bool {
	return len(c.Started)+len(c.Ended) > 0 || slices.ContainsFunc(c.Charges, func(c Charge) bool { return c.Process == nil })
}
