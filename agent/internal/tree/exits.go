package tree

import (
	"cmp"
	"slices"
	"time"
)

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

// Witness is asked at each look, once the members have been read. It returns the exits since it
// was last asked, and whether those are all.
type Witness func(members []*Process) (exits []Exit, all bool)

// Hear sets the tree's witness.
func (t *Tree) Hear(witness Witness) { t.witness = witness }

// Runs reports whether a name that the kernel has cut short, if any, is that of the process's program.
func (p *Process) Runs(name string) bool {
	return name == "" || name[:min(len(name), KernelNameLength)] == p.Program[:min(len(p.Program), KernelNameLength)]
}

// takeExits enters the claims of all that has ended since the last look.
func (t *Tree) takeExits() {
	var exits []Exit
	if t.witness != nil {
		var all bool
		if exits, all = t.witness(t.members); all {
			t.ledger.unseenWeight = 0
		}
	}
	var ended map[int]*Process
	if len(exits) > 0 {
		ended = make(map[int]*Process, len(t.changes.Ended))
		for _, p := range t.changes.Ended {
			ended[p.PID] = p
		}
	}
	known := func(pid int) *Process { return cmp.Or(ended[pid], t.byPID[pid]) }
	// From the last, since a parent ends after its children.
	ancestors := map[int]*Process{}
	for _, exit := range slices.Backward(exits) {
		if p := known(exit.PID); p != nil {
			p.exit = &exit
			continue
		}
		ancestor := cmp.Or(known(exit.Parent), ancestors[exit.Parent])
		if ancestors[exit.PID] = ancestor; exit.Program == "" && ancestor != nil {
			exit.Program = ancestor.Program
		}
		if exit.Program == "" {
			t.ledger.missed(1)
			continue
		}
		t.ledger.endedUnseen(&exit, ancestor, t.now)
		t.changes.Unseen = append(t.changes.Unseen, exit)
	}
	for _, p := range t.changes.Ended {
		t.ledger.ended(p, t.now)
	}
}
