package marks

import (
	"slices"
	"time"

	"github.com/sandprof/sandprof/agent/internal/tree"
)

const (
	// Beyond maxWays calls that overlap, they take turns to share.
	maxWays = 8
	// maxThreads bounds the threads of a process whose clocks are followed.
	maxThreads = 32
)

// account follows a process's CPU clock.
type account struct {
	// done is how far the clock has been put down to calls, which was at the time at.
	// A sender's own reading can take it past due, which is the last reading from outside.
	done, due, at time.Duration
	// unseen is the CPU of its children that no look saw.
	unseen []tree.Charge
	owing  bool
	// revocable is how much of done went to one set of calls in the open window, in the book's generation revocableIn.
	revocable   time.Duration
	revocableIn uint64

	// While calls overlap in several threads, the process's CPU waits in pool
	// for the threads' own clocks, whose last readings are in threads.
	pool    time.Duration
	threads map[int]time.Duration
}

func (b *Book) owe(charge tree.Charge) {
	n := b.nodes[charge.Process]
	if n == nil {
		n = b.nodes[charge.Origin]
	}
	if n == nil {
		n = b.world
	}
	a := b.owingAccount(n)
	if n.process != nil && n.process.Program == charge.Program {
		a.due += charge.CPU
	} else {
		a.unseen = append(a.unseen, tree.Charge{Program: charge.Program, CPU: charge.CPU})
	}
}

// owingAccount returns an account that is to be put down by the end of the look.
func (b *Book) owingAccount(n *node) *account {
	a := &n.account
	if !a.owing {
		a.owing, a.at, b.owing = true, b.now, append(b.owing, n)
	}
	return a
}

// advance puts down a process's CPU until now. Without a reading of its clock, it is taken to have run evenly.
func (b *Book) advance(n *node, reading time.Duration) {
	a := &n.account
	part := 1.0
	if b.now < b.lookAt {
		part = float64(b.now-a.at) / float64(b.lookAt-a.at)
	}
	own := time.Duration(part * float64(a.due-a.done))
	if reading != Absent {
		own = reading - a.done
	}
	a.at = b.now
	for i := range a.unseen {
		if child := &a.unseen[i]; child.CPU > 0 {
			cpu := time.Duration(part * float64(child.CPU))
			child.CPU -= cpu
			b.spend(n, child.Program, 0, cpu)
		}
	}
	a.unseen = slices.DeleteFunc(a.unseen, func(child tree.Charge) bool { return child.CPU == 0 })
	if own > 0 {
		b.putDown(n, own)
	}
}

// takeBack undoes what looks put down beyond a sender's reading, while its line was on the way.
func (b *Book) takeBack(n *node, reading time.Duration) {
	a := &n.account
	if excess := min(a.done-reading, a.revocable); excess > 0 && a.revocableIn == b.generation && !n.messenger {
		b.owingAccount(n)
		b.putDown(n, -excess)
	}
}

func (b *Book) putDown(n *node, own time.Duration) {
	a, v := &n.account, b.coverOf(n)
	if a.done += own; v.threads > 1 {
		a.pool += own
		return
	}
	if a.revocableIn != b.generation {
		a.revocable, a.revocableIn = 0, b.generation
	}
	if v.ways <= 1 {
		a.revocable += own
	}
	for thread := range a.threads {
		if slices.ContainsFunc(n.calls, func(c *call) bool { return c.thread == thread }) {
			a.threads[thread] += own
		} else {
			delete(a.threads, thread)
		}
	}
	b.spend(n, n.program(), 0, own)
}

func (n *node) program() string {
	if n.process == nil {
		return ""
	}
	return n.process.Program
}

// hearCPU takes a sender's readings of its own clocks.
func (b *Book) hearCPU(n *node, line *Line) {
	// The clock of a process that is running lags by a tick when another reads it.
	const lag = 100 * time.Millisecond
	a := &n.account
	switch {
	case line.CPU == Absent:
		return
	case a.done == Absent || n.process == nil && !n.ended:
		a.done, a.due = line.CPU, line.CPU
	case n.ended:
		a.due += b.claimUnseen(line.CPU - max(a.due, a.done))
		b.advance(n, min(line.CPU, a.due))
	default:
		b.takeBack(n, line.CPU)
		b.advance(n, min(line.CPU, a.due+lag))
	}
	if line.Thread != 0 && line.ThreadCPU != Absent {
		b.draw(n, line.Thread, line.ThreadCPU)
	}
}

// claimUnseen takes up to so much from the CPU that this look put down to children whom nobody saw.
func (b *Book) claimUnseen(wanted time.Duration) (claimed time.Duration) {
	for _, n := range b.owing {
		for i := range n.account.unseen {
			child := &n.account.unseen[i]
			part := min(max(wanted-claimed, 0), child.CPU)
			child.CPU, claimed = child.CPU-part, claimed+part
		}
	}
	return claimed
}

// draw gives a thread's calls what its clock has gained.
func (b *Book) draw(n *node, thread int, reading time.Duration) {
	a := &n.account
	last, known := a.threads[thread]
	if gained := min(reading-last, a.pool); known && gained > 0 && slices.ContainsFunc(n.calls, func(c *call) bool { return c.thread == thread }) {
		a.pool -= gained
		b.spend(n, n.program(), thread, gained)
	}
	if a.threads == nil || !known && len(a.threads) >= 4*maxThreads {
		a.threads = map[int]time.Duration{}
	}
	a.threads[thread] = reading
}

// readThreads empties every pool, so that long calls are put down in the windows in which they ran.
func (b *Book) readThreads() {
	for _, c := range b.open {
		b.settlePool(c.holder)
	}
}

// settlePool reads the clocks of the threads that have calls. What they do not explain is shared.
func (b *Book) settlePool(n *node) {
	a := &n.account
	if a.pool == 0 {
		return
	}
	var read []int
	for _, c := range n.calls {
		if c.thread == 0 || n.ended || len(read) == maxThreads || slices.Contains(read, c.thread) {
			continue
		}
		read = append(read, c.thread)
		if used, ok := b.system.ThreadCPU(n.pid, c.thread); ok && used > a.threads[c.thread] {
			b.draw(n, c.thread, used)
		}
	}
	b.spend(n, n.program(), 0, a.pool)
	a.pool = 0
}

// spend shares CPU among the calls that cover a process, or one of its threads.
func (b *Book) spend(n *node, program string, thread int, cpu time.Duration) {
	v := b.coverOf(n)
	if cpu == 0 || n.messenger {
		return
	}
	for left := min(v.ways, maxWays); left > 0; left-- {
		part := cpu / time.Duration(left)
		cpu -= part
		b.turn++
		w := v.way(b.turn, thread)
		b.sums.share(program, w.scope(), part)
		for kind, leaf := range w.leaves {
			b.spendOn(leaf, part, w.shared[kind])
		}
	}
}

func (b *Book) spendOn(leaf *call, cpu time.Duration, shared bool) {
	b.visit++
	for c := leaf; c != nil; c = c.outer {
		c.cpu += cpu
		// A mark that is nested in itself counts once.
		a := b.sums.activity(c.mark)
		if a.visit == b.visit {
			continue
		}
		a.visit, a.CPU = b.visit, a.CPU+cpu
		if c != leaf {
			a.Nested += cpu
		} else if shared {
			a.Shared += cpu
		}
	}
}
