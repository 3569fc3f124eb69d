// Package marks puts a workload's CPU, time and memory down to the calls that it
// has marked. It reads no clock, and the system only through System.
//
// A call covers the process that it belongs to, and those of its descendants that
// have no call of the same kind nearer to them. Kinds are accounted apart.
package marks

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/sandprof/sandprof/agent/internal/command"
	"github.com/sandprof/sandprof/agent/internal/heap"
	"github.com/sandprof/sandprof/agent/internal/tree"
)

// System is what the book asks beyond what a look found.
type System interface {
	// Parent is not ok if there is no such process.
	Parent(pid int) (parent int, ok bool)
	Arguments(pid int) []string
	ThreadCPU(pid, tid int) (used time.Duration, ok bool)
	// Outline is that of heap.Reader.
	Outline(now time.Duration, p *tree.Process, allocator string) heap.Share
}

// maxRetired is how many ended processes are remembered, for the CPU and the lines that come after them.
const maxRetired = 128

// Book holds the open calls, and the open window's sums.
type Book struct {
	system System
	root   int
	// epoch is the senders' monotonic clock at time 0.
	epoch time.Duration
	// now is how far the marks have been replayed, and lookAt the time of the look under way.
	now, lookAt time.Duration

	// world is the ancestor of every process, and holds the calls that cover them all.
	world         *node
	live, retired []*node
	nodes         map[*tree.Process]*node
	byPID         map[int]*node
	// owing are those with CPU from this look that is not yet put down.
	owing, unread []*node

	pending []*Line
	open    []*call
	// begun and ended wait for the look's reading of memory.
	begun, ended []*call
	openOfKind   [len(kinds)]int
	// generation changes with any cover, and with the window.
	generation uint64
	// toolSeen ends the marking of steps.
	toolSeen bool
	waited   time.Duration
	turn     int
	visit    uint64
	sums     sums
	tracing  *Tracing
}

// New returns the book of a tree whose top is root, or 0, and whose members so far are no steps.
func New(system System, root int, members []*tree.Process, epoch time.Duration) *Book {
	b := &Book{
		system: system, root: root, epoch: epoch, generation: 1,
		world: &node{}, nodes: map[*tree.Process]*node{}, byPID: map[int]*node{}, sums: newSums(0, nil),
	}
	for _, p := range members {
		if !p.Helper {
			b.admit(p)
		}
	}
	return b
}

// Post queues a line for the next look.
func (b *Book) Post(line *Line) { b.pending = append(b.pending, line) }

// PostLate queues a line that was answered at once, although its sender waited for a look.
func (b *Book) PostLate(line *Line, now time.Duration) {
	line.At, line.Late = b.epoch+now, true
	b.Post(line)
}

// Refuse counts a line that could not be read.
func (b *Book) Refuse() { b.sums.marks.Refused++ }

// Pending returns the lines that wait for a look.
func (b *Book) Pending() []*Line { return b.pending }

// Account replays the lines that came since the last look among what this one found.
func (b *Book) Account(now time.Duration, changes *tree.Changes, sweep bool) {
	b.lookAt = now
	b.takeChanges(changes)
	// Several senders' lines arrive in no order. Each sender's own keep theirs.
	slices.SortStableFunc(b.pending, func(x, y *Line) int { return cmp.Compare(b.timeOf(x), b.timeOf(y)) })
	for _, line := range b.pending {
		b.pass(b.timeOf(line))
		if line.Refusal = b.replay(line); line.Refusal != nil {
			b.Refuse()
		}
	}
	clear(b.pending)
	b.pending = b.pending[:0]
	b.pass(now)
	for _, n := range b.owing {
		if n.account.owing = false; !n.unread {
			b.advance(n, Absent)
		}
	}
	b.owing = b.owing[:0]
	if sweep {
		b.readThreads()
	}
	b.followEndings()
}

func (b *Book) timeOf(line *Line) time.Duration {
	if line.Waits() {
		return b.lookAt
	}
	return min(max(line.At-b.epoch, b.now), b.lookAt)
}

func (b *Book) pass(until time.Duration) {
	if b.openOfKind[kindWait] > 0 && b.openOfKind[kindTool] == 0 {
		b.waited += until - b.now
	}
	b.now = until
}

// Waited returns the time since it was last called in which a wait was open and no tool.
func (b *Book) Waited() (waited time.Duration) {
	waited, b.waited = b.waited, 0
	return waited
}

// Skip leaves out the time from the last look, where a window was closed, until now.
func (b *Book) Skip(now time.Duration) {
	for _, c := range b.open {
		c.since = now
	}
	b.now, b.sums.start = now, now
}

var errStranger = errors.New("the agent is another user's, and is not profiling this process")

func (b *Book) replay(line *Line) error {
	sender := b.byPID[line.Sender]
	if !line.Trusted && (sender == nil || sender.process == nil) {
		return errStranger
	}
	b.sums.marks.Dropped += line.Dropped
	// The pid of a process that ended a while ago may be a stranger's now.
	if sender == nil || sender.ended && b.now-sender.endedAt > time.Second {
		sender = b.outsider(line.Sender)
	}
	owner := sender
	if line.ForParent {
		sender.messenger, owner = true, b.callerOf(sender)
		if owner != b.world && command.OnlyMarks(b.system.Arguments(owner.pid)) {
			owner.messenger, owner = true, b.callerOf(owner)
		}
	}
	b.hear(sender, line)
	switch line.Verb {
	case Begin:
		return b.begin(line, owner)
	case End:
		return b.end(line, owner)
	default:
		moment := &call{mark: b.sums.admit(line.Mark), holder: owner, span: span{parent: line.Caller}, since: b.now, over: true}
		b.sums.event(moment.mark, b.now)
		b.sums.spend(moment.mark, line.Cost)
		b.placeInTrace(moment)
		b.sums.trace(moment)
		b.toolSeen = b.toolSeen || line.Kind == kinds[kindTool]
		return nil
	}
}

// Finish ends every call. It comes after the last Account, and before the last Weigh.
func (b *Book) Finish() {
	for len(b.open) > 0 {
		b.abandon(b.open[len(b.open)-1])
	}
}

// Next is when the book wants a look, to see whether a call's process has ended: after a
// share of the call's age, or a larger one if looks are dear. A pidfd would tell at once,
// but CRIU before version 4 cannot save a process that holds one.
func (b *Book) Next(dear bool) time.Duration {
	next := time.Duration(math.MaxInt64)
	for _, c := range b.open {
		soonest, parts := 10*time.Millisecond, time.Duration(32)
		if !c.untilExit || c.kind >= sentKinds {
			soonest, parts = 4*soonest, parts/4
		}
		switch age := b.now - c.began; {
		case c.owner.ended:
			return b.now
		case c.owner == b.world || dear && !c.untilExit:
		case dear:
			next = min(next, b.now+2*max(age/parts, soonest))
		default:
			next = min(next, b.now+max(age/parts, soonest))
		}
	}
	return next
}
