package marks

import (
	"slices"
	"time"

	"github.com/sandprof/sandprof/agent/internal/tree"
)

// node is the book's view of a process.
type node struct {
	// process is nil for a sender that is not in the tree.
	process *tree.Process
	pid     int
	// parent is the one that started it, even once it is an orphan.
	parent        *node
	born, endedAt time.Duration
	ended         bool
	// messenger means that it only carries a mark, so no call has its CPU or memory.
	messenger bool
	// unread means that its command line is yet to be read, and its CPU waits for that.
	unread bool
	// calls are the open ones that cover it and its descendants, the oldest first.
	calls []*call
	cover cover

	account   account
	footprint footprint
}

// within reports whether n is ancestor or descends from it.
func (n *node) within(ancestor *node) bool {
	for at := n; at != nil; at = at.up() {
		if at == ancestor {
			return true
		}
	}
	return false
}

// up returns the nearest ancestor that can still matter, so that no chain of the dead builds up.
func (n *node) up() *node {
	for n.parent != nil && n.parent.cover.final {
		n.born, n.parent = n.parent.born, n.parent.parent
	}
	return n.parent
}

func (b *Book) admit(p *tree.Process) *node {
	n := &node{process: p, pid: p.PID, parent: b.world, born: p.Born, account: account{at: b.now}}
	n.account.done, n.account.due = p.CPU(), p.CPU()
	if parent := b.byPID[p.Parent()]; parent != nil && parent.process != nil && !parent.cover.final {
		n.parent = parent
	} else if len(b.open) > 0 && p.Orphan {
		// Its parent came and went unseen, as a daemon's does. The latest call is the likeliest to have started it.
		n.parent = b.open[len(b.open)-1].holder
	}
	b.nodes[p], b.byPID[p.PID], b.live = n, n, append(b.live, n)
	return n
}

// takeChanges follows the tree, and notes the CPU that is to be put down.
func (b *Book) takeChanges(changes *tree.Changes) {
	if changes.Restored {
		for _, n := range b.live {
			b.settlePool(n)
			n.account, n.footprint.highest = account{}, 0
		}
	}
	b.markUnread()
	for _, p := range changes.Started {
		n := b.nodes[p]
		if n == nil {
			n = b.admit(p)
			n.account.done, n.account.due = 0, 0
		}
		// A step that has begun at this look was read as it now is.
		if !slices.ContainsFunc(b.begun, func(c *call) bool { return c.holder == n }) && !n.unread {
			b.markCommand(n)
		}
	}
	for _, charge := range changes.Charges {
		b.owe(charge)
	}
	for _, p := range changes.Ended {
		if n := b.nodes[p]; n != nil && !n.ended {
			n.ended, n.endedAt = true, b.lookAt
		}
	}
}

// outsider returns a node for a sender that the tree does not have. One that is
// alive speaks for the whole tree. One that is gone was too brief to be seen.
func (b *Book) outsider(pid int) *node {
	if pid == 0 {
		return b.world
	}
	_, alive := b.system.Parent(pid)
	n := &node{pid: pid, parent: b.world, born: b.now, ended: !alive, endedAt: b.lookAt, account: account{done: Absent}}
	b.byPID[pid] = n
	b.retire(n)
	return n
}

// callerOf returns the process that started a messenger.
func (b *Book) callerOf(messenger *node) *node {
	if messenger.process != nil && messenger.parent != b.world {
		return messenger.parent
	}
	if messenger.pid == b.root {
		return b.world
	}
	pid, _ := b.system.Parent(messenger.pid)
	if at := slices.IndexFunc(b.open, func(c *call) bool { return c.owner.pid == pid }); at >= 0 {
		return b.open[at].owner
	}
	if caller := b.byPID[pid]; caller != nil && !caller.ended {
		return caller
	}
	return b.outsider(pid)
}

// followEndings ends the calls of processes that have ended. One that may yet be
// closed waits for a look more: its last line may have come after the sockets were read.
func (b *Book) followEndings() {
	// Backwards, since a call that ends leaves the list.
	for _, c := range slices.Backward(b.open) {
		if owner := c.owner; !owner.ended && b.hasExited(owner) {
			owner.ended, owner.endedAt = true, b.now
		}
		if c.owner.ended && (c.untilExit || c.orphaned) {
			b.abandon(c)
		}
		c.orphaned = c.owner.ended
	}
	b.live = slices.DeleteFunc(b.live, func(n *node) bool {
		if !n.ended || len(n.calls) > 0 || n.unread {
			return false
		}
		b.settlePool(n)
		b.releaseAll(n)
		b.coverOf(n).final = true
		b.retire(n)
		return true
	})
}

func (b *Book) hasExited(n *node) bool {
	if n.process != nil || n.pid == 0 {
		return n.process != nil && n.process.Zombie
	}
	_, alive := b.system.Parent(n.pid)
	return !alive
}

func (b *Book) retire(n *node) {
	if len(b.retired) == maxRetired {
		oldest := b.retired[0]
		if delete(b.nodes, oldest.process); b.byPID[oldest.pid] == oldest {
			delete(b.byPID, oldest.pid)
		}
		b.retired = slices.Delete(b.retired, 0, 1)
	}
	b.retired = append(b.retired, n)
}
