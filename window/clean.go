package window

import (
	"cmp"
	"maps"
	"math"
	"math/bits"
	"slices"
	"time"
)

// window cleans w in place, and returns the new names of the programs that it renamed.
func (c *cleaner) window(w *Window) (renamed map[string]string) {
	c.sandbox(&w.Sandbox)
	c.link(&w.Link)
	within(c, "start", &w.Start, maxValue)
	within(c, "wall time", &w.Wall, maxWall)
	within(c, "idle time", &w.Idle, w.Wall)
	within(c, "paused time", &w.Paused, maxWall)
	within(c, "unobserved time", &w.Unobserved, maxWall)
	renamed = c.programs(w)
	c.memory(&w.Memory)
	for _, flow := range w.Transfers.flows() {
		if *flow != nil {
			c.figures("transferred bytes", &(*flow).In, &(*flow).Out)
		}
	}
	for _, histogram := range w.Histograms.all() {
		c.histogram(histogram)
	}
	c.timeline(w)
	c.marks(w)
	c.calls(w)
	c.figures("memory held while waiting", &w.Waiting.RSSByteSeconds, &w.Waiting.SandboxByteSeconds)
	c.allocations(w)
	c.oomKills(w)
	if w.Exit != nil {
		c.text("exit program", &w.Exit.Program, maxNameBytes)
		within(c, "exit code", &w.Exit.Code, 255)
		within(c, "exit signal", &w.Exit.Signal, 127)
	}
	c.agent(&w.Agent)
	c.notes(w)
	c.text("a foreign protocol", &w.Foreign, maxWordBytes)
	if w.Host != nil {
		c.host(w.Host)
	}
	if w.Evicted != nil {
		c.evicted(w.Evicted)
	}
	return renamed
}

func (c *cleaner) sandbox(s *Sandbox) {
	c.text("sandbox id", &s.ID, maxNameBytes)
	c.text("tier", &s.Tier, maxWordBytes)
	c.text("runtime", &s.Runtime, maxWordBytes)
	c.text("provider", &s.Provider, maxWordBytes)
	c.text("mode of checkpoints", &s.Checkpoints, maxWordBytes)
	within(c, "number of CPUs", &s.CPUs, maxCPUs)
	within(c, "CPU limit", &s.CPULimit, maxCPUs*1000)
	s.Labels = cleanMap(c, "labels", s.Labels, maxLabels, func(value string) string {
		c.text("a label", &value, maxTextBytes)
		return value
	})
}

func (c *cleaner) link(l *Link) {
	c.text("stream", &l.Stream, maxWordBytes)
	c.text("nonce", &l.Nonce, maxWordBytes)
	within(c, "sequence number", &l.Seq, maxSeq-1)
	within(c, "number of merged windows", &l.Merged, maxSeq-l.Seq)
	if least := l.leastLevel(); l.Level < least || l.Level > maxLevel {
		c.failf("level %d does not suit %d windows from %d", l.Level, l.Originals(), l.Seq)
		l.Level = least
	}
	c.totals(&l.Totals)
}

// leastLevel is that of the smallest aligned range that holds the window.
func (l *Link) leastLevel() uint8 {
	return uint8(bits.Len64(l.Seq ^ (l.NextSeq() - 1)))
}

func (c *cleaner) totals(t *Totals) {
	within(c, "total wall time", &t.Wall, maxValue)
	within(c, "total CPU", &t.CPU, maxValue)
	within(c, "total agent CPU", &t.AgentCPU, maxValue)
	t.Dropped = cleanMap(c, "exports", t.Dropped, maxExports, func(count uint64) uint64 {
		within(c, "number of dropped windows", &count, maxSeq)
		return count
	})
}

func (c *cleaner) programs(w *Window) (renamed map[string]string) {
	if len(w.Programs) == 0 {
		return nil
	}
	names := slices.SortedFunc(maps.Keys(w.Programs), func(a, b string) int {
		return cmp.Or(cmp.Compare(w.Programs[b].CPU, w.Programs[a].CPU), cmp.Compare(a, b))
	})
	crowded := c.tooMany("programs", len(names), MaxPrograms)
	renamed = map[string]string{}
	cleaned := make(map[string]Program, min(len(names), MaxPrograms))
	cpuLeft := time.Duration(maxValue)
	for rank, name := range names {
		program, newName := w.Programs[name], name
		spend(c, "a program's CPU", &program.CPU, &cpuLeft)
		c.figures("a program's count or peak", &program.Processes, &program.PeakRSS)
		c.text("a program's name", &newName, maxNameBytes)
		if crowded && rank >= MaxPrograms-1 {
			newName = OtherPrograms
		}
		if newName != name {
			renamed[name] = newName
		}
		cleaned[newName] = cleaned[newName].plus(program)
	}
	w.Programs = cleaned
	return renamed
}

func (c *cleaner) gauge(g *Gauge) {
	if g != nil {
		c.text("a memory source", &g.Source, maxNameBytes)
		c.text("a peak's program", &g.PeakProgram, maxNameBytes)
		c.figures("a memory figure", &g.Peak, &g.Last, &g.ByteSeconds)
	}
}

func (c *cleaner) memory(m *Memory) {
	for _, field := range m.gauges() {
		c.gauge(*field)
	}
	if k := m.Classes; k != nil {
		c.figures("a memory class", &k.Heap, &k.Anonymous, &k.File, &k.Shared, &k.Stack)
	}
	if c.tooMany("allocators", len(m.Allocators), MaxAllocators) {
		m.Allocators = m.Allocators[:MaxAllocators]
	}
	for i := range m.Allocators {
		a := &m.Allocators[i]
		c.text("an allocator's program", &a.Program, maxNameBytes)
		c.text("an allocator's name", &a.Name, maxWordBytes)
		c.figures("an allocator's memory", &a.Held, &a.Live)
	}
	c.figures("memory limit", &m.Limit, &m.Machine)
}

func (c *cleaner) histogram(h *Histogram) {
	var cleaned Histogram
	countLeft, sumLeft := int64(maxValue), int64(maxValue)
	for i, bucket := range *h {
		within(c, "a bucket's index", &bucket.Index, maxBucket)
		spend(c, "a bucket's count", &bucket.Count, &countLeft)
		spend(c, "a bucket's sum", &bucket.Sum, &sumLeft)
		if bucket.Count == 0 || i > 0 && bucket.Index <= (*h)[i-1].Index {
			c.failf("bucket %d is empty or out of order", bucket.Index)
		}
		if bucket.Count > 0 {
			cleaned.add(bucket)
		}
	}
	*h = cleaned
}

func (c *cleaner) timeline(w *Window) {
	wallLeft, cpuLeft := w.Wall, time.Duration(maxValue)
	for i := range w.Timeline {
		slice := &w.Timeline[i]
		spend(c, "a slice's wall time", &slice.Wall, &wallLeft)
		within(c, "a slice's idle time", &slice.Idle, slice.Wall)
		within(c, "a slice's busy wait", &slice.BusyWait, slice.Wall-slice.Idle)
		spend(c, "a slice's CPU", &slice.CPU, &cpuLeft)
		c.figures("a slice's memory", &slice.RSS, &slice.PSS, &slice.Heap, &slice.Sandbox,
			&slice.Live, &slice.Cache, &slice.Tmpfs, &slice.HeapLow, &slice.LiveLow)
	}
	if c.tooMany("slices", len(w.Timeline), MaxSlices) {
		w.Timeline = Coarsen(w.Timeline)
	}
}

func (c *cleaner) oomKills(w *Window) {
	for i := range w.OOMKills {
		kill := &w.OOMKills[i]
		within(c, "an OOM kill's time", &kill.At, maxValue)
		within(c, "an OOM victim's age", &kill.Age, maxValue)
		c.figures("an OOM kill's count or memory", &kill.Count, &kill.RSS, &kill.Sandbox)
		c.text("an OOM victim's name", &kill.Program, maxNameBytes)
		c.stack("an OOM victim's stack", &kill.Stack, maxKillDepth)
	}
	if c.tooMany("OOM kills", len(w.OOMKills), MaxOOMKills) {
		// The latest is the one that a report describes, and often the one that ended the run.
		latest := w.OOMKills[len(w.OOMKills)-1]
		for _, kill := range w.OOMKills[MaxOOMKills-1 : len(w.OOMKills)-1] {
			latest.Count = plus(latest.Count, kill.Count)
		}
		w.OOMKills = append(w.OOMKills[:MaxOOMKills-1], latest)
	}
}

// stack keeps the innermost frames, which are the ones that allocated.
func (c *cleaner) stack(what string, stack *[]Frame, depth int) {
	if len(*stack) > depth {
		c.failf("%s has %d frames, over the limit of %d", what, len(*stack), depth)
		*stack = (*stack)[len(*stack)-depth:]
		(*stack)[0] = Frame{Function: FrameTruncated}
	}
	for i, frame := range *stack {
		if (*stack)[i] = cleanFrame(frame); (*stack)[i] != frame {
			c.failf("a frame in %s is out of bounds", what)
		}
	}
}

func (c *cleaner) agent(a *Agent) {
	within(c, "agent CPU", &a.CPU, maxValue)
	within(c, "throttled time", &a.Throttled, maxValue)
	c.figures("an agent's figure", &a.PeakAnonymous, &a.PeakBuffers, &a.Samples, &a.Torn)
	a.StackSources = cleanMap(c, "stack sources", a.StackSources, MaxPrograms, func(source string) string {
		c.text("a stack source", &source, maxWordBytes)
		return source
	})
}

func (c *cleaner) notes(w *Window) {
	if c.tooMany("notes", len(w.Notes), MaxNotes) {
		// A note on the whole sandbox explains an absent figure, so it goes last.
		slices.SortStableFunc(w.Notes, func(a, b Note) int {
			return cmp.Compare(min(len(a.Program), 1), min(len(b.Program), 1))
		})
		w.Notes = w.Notes[:MaxNotes]
	}
	for i := range w.Notes {
		note := &w.Notes[i]
		c.text("a note's topic", (*string)(&note.Topic), maxWordBytes)
		c.text("a note's program", &note.Program, maxNameBytes)
		c.text("a note", &note.Reason, maxTextBytes)
	}
}

func (c *cleaner) evicted(e *Evicted) {
	within(c, "number of evicted windows", &e.Windows, maxSeq)
	within(c, "number of damaged records", &e.Damaged, math.MaxInt32)
	c.totals(&e.Totals)
	if c.tooMany("replaced files", len(e.Files), maxReplacedFiles) {
		e.Files = e.Files[:maxReplacedFiles]
	}
	for i := range e.Files {
		c.text("a replaced file's name", &e.Files[i], 2*maxWordBytes)
	}
}
