package jfr

import (
	"cmp"
	"strconv"
	"strings"
	"time"
)

// sort is a type of event that is read.
type sort uint8

const (
	sortOther sort = iota
	sortSetting
	sortExecution
	sortNative
	sortCPUTime
	sortWallClock
	sortAllocationSample
	sortAllocation
	sortWait
	sorts
)

func sortOf(name string) sort {
	switch name {
	case "jdk.ActiveSetting":
		return sortSetting
	case "jdk.ExecutionSample":
		return sortExecution
	case "jdk.NativeMethodSample":
		return sortNative
	case "jdk.CPUTimeSample":
		return sortCPUTime
	case "profiler.WallClockSample":
		return sortWallClock
	case "jdk.ObjectAllocationSample":
		return sortAllocationSample
	case "jdk.ObjectAllocationInNewTLAB", "jdk.ObjectAllocationOutsideTLAB":
		return sortAllocation
	case "jdk.ThreadPark", "jdk.ThreadSleep", "jdk.JavaMonitorEnter", "jdk.JavaMonitorWait":
		return sortWait
	}
	return sortOther
}

// periods are the sampling settings. They last from chunk to chunk, as async-profiler writes them once.
type periods struct {
	execution, native time.Duration
	// engine, interval and wall are async-profiler's.
	engine         string
	interval, wall time.Duration
}

func (f *Follower) readSetting(c *cursor, of *class) {
	var subject sort
	var name, value string
	for i := 0; i < len(of.fields) && c.err == nil; i++ {
		switch field := &of.fields[i]; field.name {
		case "id":
			if about := f.classes[c.value(field, 0)]; about != nil {
				subject = sortOf(about.name)
			}
		case "name":
			name = f.constants.text(c, field)
		case "value":
			value = f.constants.text(c, field)
		default:
			c.value(field, 0)
		}
	}
	switch {
	case name == "period" && subject == sortExecution:
		f.periods.execution = parsePeriod(value)
	case name == "period" && subject == sortNative:
		f.periods.native = parsePeriod(value)
	case name == "interval" && subject == sortExecution:
		f.periods.interval = parsePeriod(value)
	case name == "wall" && subject == sortExecution:
		f.periods.wall = parsePeriod(value)
	case name == "event":
		f.periods.engine = value
	}
}

// parsePeriod reads "20 ms", or a bare number of nanoseconds.
func parsePeriod(text string) time.Duration {
	if _, err := strconv.Atoi(text); err == nil {
		text += "ns"
	}
	period, _ := time.ParseDuration(strings.ReplaceAll(text, " ", ""))
	return min(max(period, 0), time.Hour)
}

// of returns the time that a sample stands for. async-profiler writes 0 for its defaults.
func (p *periods) of(s sort) time.Duration {
	switch {
	case s == sortNative:
		return p.native
	case s == sortWallClock || p.engine == "wall":
		return cmp.Or(p.wall, p.interval, 50*time.Millisecond)
	case p.engine == "cpu" || p.engine == "cpu-clock" || p.engine == "itimer" || p.engine == "ctimer":
		return cmp.Or(p.interval, 10*time.Millisecond)
	}
	return p.execution
}

// sample has the fields of any event that is read.
type sample struct {
	ticks, thread, stack uint64
	span, bytes, count   int64
	asleep               bool
}

func (f *Follower) readSample(c *cursor, of *class) sample {
	s := sample{count: 1}
	for i := 0; i < len(of.fields) && c.err == nil; i++ {
		field := &of.fields[i]
		if field.name == "state" {
			s.asleep = f.constants.text(c, field) == "STATE_SLEEPING"
			continue
		}
		switch value := c.value(field, 0); field.name {
		case "startTime":
			s.ticks = value
		case "sampledThread", "eventThread":
			s.thread = value
		case "stackTrace":
			s.stack = value
		case "duration", "samplingPeriod":
			s.span = int64(value)
		case "weight", "tlabSize", "allocationSize":
			s.bytes = max(s.bytes, int64(value)) // An object that needs a new buffer stands for all of it.
		case "samples":
			s.count = int64(min(value, 1<<20))
		}
	}
	return s
}

// superseded reports whether a better sort of event in the chunk measures the same thing.
func (f *Follower) superseded(s sort, asleep bool) bool {
	switch s {
	case sortExecution, sortNative:
		return f.present[sortCPUTime]
	case sortWallClock:
		return !asleep && f.present[sortExecution]
	case sortAllocation:
		return f.present[sortAllocationSample]
	}
	return false
}

func (f *Follower) visitSample(c *cursor, of *class, what sort, visit func(*Event)) {
	s := f.readSample(c, of)
	if c.err != nil || f.superseded(what, s.asleep) {
		return
	}
	e := &f.event
	e.Kind, e.Weight = Execution, s.count*int64(f.periods.of(what))
	switch {
	case what == sortAllocationSample || what == sortAllocation:
		e.Kind, e.Weight = Allocation, min(s.bytes, maxWeight)
	case what == sortWait:
		e.Kind, e.Weight = Wait, max(int64(f.clock.span(s.span)), 0)
	case what == sortCPUTime:
		e.Weight = max(int64(f.clock.span(s.span)), 0)
	case what == sortNative:
		e.Kind = Native
	case s.asleep:
		e.Kind = Wait
	}
	if e.Frames = f.constants.stack(s.stack, e.Frames[:0]); len(e.Frames) > 0 {
		e.Thread, e.Time = f.constants.thread(s.thread), f.clock.time(s.ticks)
		visit(e)
	}
}
