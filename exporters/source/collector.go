package source

import (
	"errors"
	"path"

	"github.com/sandprof/sandprof/exporters/stdout"
	"github.com/sandprof/sandprof/internal/duefile"
	"github.com/sandprof/sandprof/window"
)

// maxStackBytes bounds the memory of decoded stacks, which is tens of times the
// size of ordinary records and thousands of times that of hostile ones.
const maxStackBytes = 512 << 20

// collector decodes records into Contents.
type collector struct {
	Contents
	// intact counts the records that were read, with their repeats, which seen leaves out.
	intact int
	seen   map[window.ID]bool
	// backlogAt finds a backlog by its export and stream.
	backlogAt map[[2]string]int
	// newer is set by a record that a later version wrote.
	newer error
	// each, if set, takes the records instead, until it fails with stopped.
	each    func(*window.Window, []byte) error
	stopped error
	// candidate is set while a file or standard input is read.
	candidate *candidate
	// pieces has the records of the current source that lack a line, which another file may have.
	pieces *stdout.Scanner
	// passedOver says why that source, or a file in it, was not read.
	passedOver string

	stackBytes, maxStackBytes int
	// maxStacks is the most stacks that a window may keep. It falls as memory fills.
	maxStacks int
}

func newCollector(maxStackBytes int) *collector {
	return &collector{seen: map[window.ID]bool{}, backlogAt: map[[2]string]int{}, maxStackBytes: maxStackBytes, maxStacks: 1 << 15}
}

func (c *collector) add(record []byte) { c.addStored(window.Stored{Record: record}) }

func (c *collector) addStored(stored window.Stored) {
	decode := window.Decode
	if c.each != nil {
		decode = window.Check
	}
	w, err := decode(stored.Record)
	if err != nil {
		if c.Corrupt++; errors.Is(err, window.ErrNewerFormat) {
			c.newer = err
		}
		return
	}
	if c.intact++; c.seen[w.ID] {
		return
	}
	if c.seen[w.ID], w.Arrival = true, stored.Arrival; c.each != nil {
		if c.stopped == nil {
			c.stopped = c.each(w, stored.Record)
		}
		return
	}
	c.Windows = append(c.Windows, c.hold(w))
	for c.stackBytes > c.maxStackBytes && c.maxStacks > 1 {
		c.stackBytes, c.maxStacks = 0, c.maxStacks/2
		for i, held := range c.Windows {
			c.Windows[i] = c.hold(held)
		}
	}
}

// addName takes the name of a file, and reports whether it is a backlog. Of two for one stream, the later stands.
func (c *collector) addName(name string) bool {
	const mostBacklogs = 1 << 16
	due, ok := duefile.Parse(path.Base(name))
	key := [2]string{due.Export, due.Stream}
	at, known := c.backlogAt[key]
	switch {
	case !ok:
	case !known && len(c.Backlogs) < mostBacklogs:
		c.backlogAt[key], c.Backlogs = len(c.Backlogs), append(c.Backlogs, due.Backlog)
	case known && due.End+due.Next > c.Backlogs[at].End+c.Backlogs[at].Next:
		c.Backlogs[at] = due.Backlog
	}
	return ok
}

// hold returns w within maxStacks, and adds an estimate of its stacks' memory to stackBytes.
func (c *collector) hold(w *window.Window) *window.Window {
	if w.Stacks != nil && len(w.Stacks.Sample) > c.maxStacks {
		w = window.Thin(w, c.maxStacks)
	}
	if w.Stacks == nil {
		return w
	}
	const pointerBytes, entryBytes = 8, 160
	c.stackBytes += entryBytes * (len(w.Stacks.Sample) + len(w.Stacks.Location) + len(w.Stacks.Function))
	for _, sample := range w.Stacks.Sample {
		c.stackBytes += pointerBytes * len(sample.Location)
	}
	for _, function := range w.Stacks.Function {
		c.stackBytes += len(function.Name)
	}
	return w
}
