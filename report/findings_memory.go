package report

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/sandprof/sandprof/report/internal/shape"
	"github.com/sandprof/sandprof/window"
)

const (
	// A trend needs this much time, in this many slices.
	shortestTrend, fewestSlices = 5 * time.Second, 8
	leastClimb, leastPlateau    = 8 * mebibyte, 16 * mebibyte
	// glibc keeps tens of mebibytes free by design.
	leastFragmentation     = 40 * mebibyte
	leastTmpfs, leastCache = 32 * mebibyte, 64 * mebibyte
)

// floors returns the lowest level of a figure in each of some equal stretches of time, which spikes do not move.
// It leaves out the start and the exit, and is nil if too little is left.
func (j *judge) floors(level func(window.Slice) int64) shape.Curve {
	const stretches = 12
	readings := j.slices
	for len(readings) > 0 && level(readings[len(readings)-1]) <= 0 {
		readings = readings[:len(readings)-1]
	}
	if j.windows[len(j.windows)-1].Last && len(readings) > 0 && readings[len(readings)-1].Idle < readings[len(readings)-1].Wall {
		readings = readings[:len(readings)-1]
	}
	var steps []shape.Step
	var wall time.Duration
	for _, slice := range readings {
		steps, wall = append(steps, shape.Step{Length: slice.Wall.Seconds(), Level: float64(level(slice))}), plus(wall, slice.Wall)
	}
	if wall < shortestTrend || len(steps) < fewestSlices {
		return nil
	}
	return shape.Floors(steps, stretches)
}

// trend tells memory that climbs in a line from memory that has levelled off.
func (j *judge) trend() []Finding {
	figure, name, curve := "heap", "The heap", j.floors(func(s window.Slice) int64 { return s.HeapLow })
	if j.Memory.Heap == nil {
		figure, name, curve = "rss", "RSS", j.floors(func(s window.Slice) int64 { return s.RSS })
	}
	if len(curve) < 2 {
		return nil
	}
	from, to := int64(curve[0].Y), int64(curve[len(curve)-1].Y)
	evidence := Evidence{Figure: figure, FromBytes: from, ToBytes: to, Bytes: to - from, Seconds: curve.Length()}
	if rate, steady := curve.SteadyRise(); steady && int64(rate*curve.Length()) >= max(leastClimb, to/20) {
		evidence.BytesPerSecond, evidence.Sites = int64(rate), first(j.GrowingSites, fewestRows)
		summary := fmt.Sprintf("memory climbs by %s a minute", size(int64(60*rate)))
		message := fmt.Sprintf("%s climbs in a line, from %s to %s in %s, or %s a minute%s. %s", name, size(from), size(to),
			seconds(evidence.Seconds), size(int64(60*rate)), j.timeToLimit(&evidence), j.climbAdvice(to-from))
		return []Finding{{Kind: FindingGrowth, Summary: summary, Message: message, Evidence: evidence}}
	}
	if evidence.Seconds = curve.FlatEnd(0.05); to-from < max(leastPlateau, to/5) || evidence.Seconds < curve.Length()/3 {
		return nil
	}
	return []Finding{{
		Kind: FindingPlateau, Summary: "memory has levelled off at " + size(to), Evidence: evidence,
		Message: fmt.Sprintf("%s rose from %s to a plateau at %s, and has stayed there for %s. That is a cache filling, not a leak: size the sandbox for it.",
			name, size(from), size(to), seconds(evidence.Seconds)),
	}}
}

// timeToLimit counts from the end of the record. Page cache gives way, so it is not in what is used.
func (j *judge) timeToLimit(e *Evidence) string {
	var limit, machine, used int64
	for _, w := range j.windows {
		m := &w.Memory
		limit, machine = cmp.Or(m.Limit, limit), cmp.Or(m.Machine, machine)
		if gauge := cmp.Or(m.WorkingSet, m.Sandbox, m.RSS); gauge != nil && m.Heap != nil && w.Last {
			used = max(used, gauge.Peak) // its last reading is from after the exit
		} else if gauge != nil {
			used = gauge.Last
		}
	}
	what := "the limit of "
	if e.LimitBytes = limit; limit == 0 || machine > 0 && machine < limit {
		what, e.LimitBytes = "the machine's ", machine
	}
	if e.LimitBytes == 0 || e.BytesPerSecond == 0 {
		return ""
	}
	e.SecondsToLimit = new(float64(max(e.LimitBytes-max(used, e.ToBytes), 0)) / float64(e.BytesPerSecond))
	return fmt.Sprintf("; at that rate %s%s is %s away", what, size(e.LimitBytes), seconds(*e.SecondsToLimit))
}

func (j *judge) climbAdvice(climb int64) string {
	live := j.floors(func(s window.Slice) int64 { return s.LiveLow })
	switch {
	case len(live) > 1 && j.Memory.Live != nil && int64(live[len(live)-1].Y-live[0].Y) < climb/3:
		return "What is in use does not follow it, so restart the process now and then."
	case len(j.calls) == 0:
		return j.siteAdvice("Mark the tool calls to see which one keeps it")
	case len(j.GrowingSites) > 0:
		return j.siteAdvice("See what each tool retains")
	}
	return "See what each tool retains."
}

// fragmentation finds a heap that is mostly free and yet resident: at the end, or for a good part of the run.
func (j *judge) fragmentation() []Finding {
	inPieces := func(held, live int64) bool { return live > 0 && held-live >= max(leastFragmentation, held/2) }
	var held, live int64
	var wall, fragmented time.Duration
	for _, slice := range j.slices {
		if wall = plus(wall, slice.Wall); inPieces(slice.HeapLow, slice.Live) {
			held, live, fragmented = slice.HeapLow, slice.Live, plus(fragmented, slice.Wall)
		}
	}
	m := j.lastMemory(leastFragmentation)
	if m.Live != nil && inPieces(m.Heap.Last, m.Live.Last) {
		held, live = m.Heap.Last, m.Live.Last
	} else if fragmented < max(wall/4, time.Second) {
		return nil
	}
	var worst window.Allocator
	for _, a := range m.Allocators {
		if a.Name != "" && a.Held-a.Live > max(worst.Held-worst.Live, leastFragmentation/2) {
			worst = a
		}
	}
	where := when(worst.Name != "", fmt.Sprintf(", most of it with %s in %s", worst.Name, programName(worst.Program, "")))
	return []Finding{{
		Kind: FindingFragmentation, Summary: fmt.Sprintf("fragmentation holds %s", size(held-live)),
		Message: fmt.Sprintf("The heap is fragmented: of %s held, %s is in use. The rest is free but cannot be given back%s. "+
			"Run work that allocates much and keeps little in a process of its own%s.",
			size(held), size(live), where, when(worst.Name == "glibc malloc", ", or call malloc_trim after it")),
		Evidence: Evidence{Figure: "heap", Program: worst.Program, Bytes: held - live, HeldBytes: held, LiveBytes: live, Seconds: fragmented.Seconds()},
	}}
}

// files finds memory that went to files, which no process shows.
func (j *judge) files() (found []Finding) {
	// Where the figures may be a whole machine's, the workload must have moved that much itself.
	var moved int64
	for _, flow := range []*Flow{j.Disk, j.Calls} {
		if flow != nil {
			moved = max(moved, plus(flow.InBytes, flow.OutBytes))
		}
	}
	from, to := j.ends(func(s window.Slice) int64 { return s.Tmpfs }, func(m *window.Memory) *window.Gauge { return m.Tmpfs })
	if grown := to - from; grown >= leastTmpfs && (j.Tier != "none" || moved >= grown/2) {
		f := Finding{Kind: FindingTmpfsGrowth, Summary: "tmpfs grew by " + size(grown), Evidence: Evidence{Figure: "tmpfs", Bytes: grown, FromBytes: from, ToBytes: to}}
		writer := ""
		if at := slices.IndexFunc(j.calls, func(a *window.Activity) bool { return a.Tmpfs >= grown/2 }); at >= 0 {
			f.Tool, writer = j.calls[at].Name, ", mostly under "+nameOf(j.calls[at])
		}
		f.Message = fmt.Sprintf("Files in memory (tmpfs) grew from %s to %s%s. They count against the limit and cannot be reclaimed: "+
			"delete them after use, or write them to a disk.", size(from), size(to), writer)
		found = append(found, f)
	}
	from, to = j.ends(func(s window.Slice) int64 { return s.Cache }, func(m *window.Memory) *window.Gauge { return m.Cache })
	if grown := to - from; grown >= leastCache && moved >= grown/2 && (j.Tier == "none" || grown >= j.Memory.SandboxPeakBytes/4) {
		found = append(found, Finding{
			Kind: FindingCacheGrowth, Summary: "the page cache grew by " + size(grown),
			Message: fmt.Sprintf("The page cache grew from %s to %s. It is no leak, and gives way under pressure, but it is in snapshots and may be billed: "+
				"size the sandbox by its working set, and drop the cache before a snapshot.", size(from), size(to)),
			Evidence: Evidence{Figure: "page_cache", Bytes: grown, FromBytes: from, ToBytes: to},
		})
	}
	return found
}

// ends returns a figure of the sandbox at the start and at the end, or zeros.
func (j *judge) ends(level func(window.Slice) int64, gauge func(*window.Memory) *window.Gauge) (from, to int64) {
	last := gauge(&j.windows[len(j.windows)-1].Memory)
	if last == nil || len(j.slices) == 0 {
		return 0, 0
	}
	return level(j.slices[0]), last.Last
}
