package perf

import (
	"bytes"
	"errors"
	"math/bits"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/agent/internal/stacks/perf/event"
	"github.com/sandprof/sandprof/agent/internal/tree"
	"github.com/sandprof/sandprof/internal/proc"
)

const (
	// allRings leaves room, within 6 MiB, for the page that comes with each ring.
	allRings, largestRing, smallestRing = 5 << 20, 2 << 20, 16 << 10
	// fastestPeriod is off a round number, so as not to keep step with the tick or the workload's timers.
	fastestPeriod = 4030 * time.Microsecond
	// A ring must hold the samples of leastSpan.
	leastSpan = 120 * time.Millisecond
	// sampleOverhead is a sample's usual size without its copy of the stack.
	sampleOverhead = 512
)

// rings are those of all the processors on which the workload may run.
type rings struct {
	all  []ring
	size int
}

type ring struct {
	*event.Ring
	processor int
	// countdown is the number of samples to go until one is kept.
	countdown int
	// next is its first unread record, if it is ready. The present read must reach goal.
	next  event.Record
	ready bool
	goal  uint64
}

// processorsOf asks the first process too, which tends to have all that the sandbox has.
func processorsOf(members []*tree.Process) (processors []int) {
	var all unix.CPUSet
	include := func(pid int) {
		var own unix.CPUSet
		_ = unix.SchedGetaffinity(pid, &own) // It stays empty for a process that has gone.
		for i := range all {
			all[i] |= own[i]
		}
	}
	include(0)
	include(1)
	for _, member := range members[:min(len(members), 64)] {
		include(member.PID)
	}
	for cpu, count := 0, all.Count(); len(processors) < count; cpu++ {
		if all.IsSet(cpu) {
			processors = append(processors, cpu)
		}
	}
	return processors
}

// openRings halves the rings until the kernel lets all of them be locked in memory.
func openRings(processors []int) (rings, error) {
	if len(processors) == 0 {
		return rings{}, errors.New("the kernel does not tell which processors there are")
	}
	share := 1 << (bits.Len(uint(allRings/len(processors))) - 1)
	for size := min(share, largestRing); size >= smallestRing; size /= 2 {
		r := rings{size: size}
		err := r.open(processors)
		if err == nil {
			return r, nil
		}
		if r.close(); !errors.Is(err, event.ErrNoMemory) {
			return rings{}, err
		}
	}
	return rings{}, event.ErrNoMemory
}

func (r *rings) open(processors []int) error {
	for _, processor := range processors {
		opened, err := event.NewRing(processor, r.size)
		if err != nil {
			return err
		}
		r.all = append(r.all, ring{Ring: opened, processor: processor})
	}
	return nil
}

func (r *rings) close() {
	for i := range r.all {
		r.all[i].Close()
	}
}

// capacity is the number of samples that a ring holds.
func (r *rings) capacity(stack int) int { return r.size / (stack + sampleOverhead) }

// sampler fits the samples to the rings: small ones get less of the stack, and a lower rate.
func (r *rings) sampler(moment stacks.Moment) event.Sampler {
	s := event.Sampler{Period: moment.Interval, Stack: min(event.StackBytes, max(r.size/16, 4<<10)-sampleOverhead)}
	if !moment.Fixed {
		for s.Period = fastestPeriod; s.Period*time.Duration(r.capacity(s.Stack)) < leastSpan; {
			s.Period += fastestPeriod
		}
	}
	return s
}

// read visits the records written so far, in order of time. The rings cannot be seen all at one instant,
// so each is looked at twice: whatever led to a record of the first look has been written by the second.
func (r *rings) read(visit func(*ring, *event.Record)) {
	for i := range r.all {
		r.all[i].goal = r.all[i].Refresh()
	}
	for i := range r.all {
		ring := &r.all[i]
		ring.Refresh()
		ring.ready = ring.Peek(&ring.next)
	}
	for {
		var first *ring
		unfinished := false
		for i := range r.all {
			if ring := &r.all[i]; ring.ready {
				unfinished = unfinished || ring.Position() < ring.goal
				if first == nil || ring.next.At < first.next.At {
					first = ring
				}
			}
		}
		if !unfinished {
			return
		}
		visit(first, &first.next)
		first.Skip()
		first.ready = first.Peek(&first.next)
	}
}

// clockOffset is what this process's time namespace adds to CLOCK_MONOTONIC.
func clockOffset(fs *proc.FS) time.Duration {
	text, _ := fs.Read(fs.Root() + "/self/timens_offsets") // Without the file there is none.
	words := bytes.Fields(text)
	if len(words) < 3 || string(words[0]) != "monotonic" {
		return 0
	}
	seconds, _ := strconv.ParseInt(string(words[1]), 10, 64)
	nanoseconds, _ := strconv.ParseInt(string(words[2]), 10, 64)
	return time.Duration(seconds)*time.Second + time.Duration(nanoseconds)
}
