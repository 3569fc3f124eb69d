package window

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/google/pprof/profile"
)

// common is the most that some twins can have shared: the least that any of them has of each thing.
type common struct {
	// stacks has CPU by stack, and least the rest, as a window.
	stacks map[string]int64
	least  *Window
}

func stackKey(sample *profile.Sample) string {
	return fmt.Sprint(AppendFrames(nil, sample), AppendMarks(nil, sample))
}

func samplesOf(w *Window) []*profile.Sample {
	if w.Stacks == nil {
		return nil
	}
	return w.Stacks.Sample
}

func commonTo(twins []*Window) common {
	c := common{least: twins[0].clone()}
	for i, w := range twins {
		own := map[string]int64{}
		for _, sample := range samplesOf(w) {
			own[stackKey(sample)] += sample.Value[ValueCPU]
		}
		if i == 0 {
			c.stacks = own
		}
		for key, cpu := range c.stacks {
			c.stacks[key] = min(cpu, own[key])
		}
		for k, histogram := range c.least.Histograms.all() {
			*histogram = histogram.commonWith(*w.Histograms.all()[k])
		}
		for name, program := range c.least.Programs {
			program.Processes = min(program.Processes, w.Programs[name].Processes)
			c.least.Programs[name] = program
		}
	}
	return c
}

func (h Histogram) commonWith(other Histogram) (common Histogram) {
	for _, bucket := range h {
		if at := slices.IndexFunc(other, func(b Bucket) bool { return b.Index == bucket.Index }); at >= 0 {
			common = append(common, Bucket{bucket.Index, min(bucket.Count, other[at].Count), min(bucket.Sum, other[at].Sum)})
		}
	}
	return common
}

// take moves up to most of the observations that h shares with like into a new histogram.
func (h *Histogram) take(like Histogram, most int64) (taken Histogram) {
	for i := range *h {
		bucket := &(*h)[i]
		if at := slices.IndexFunc(like, func(b Bucket) bool { return b.Index == bucket.Index }); at >= 0 && most > 0 {
			count := min(bucket.Count, like[at].Count, most)
			part := Bucket{bucket.Index, count, takeShare(&bucket.Sum, float64(count)/float64(bucket.Count))}
			taken, bucket.Count, most = append(taken, part), bucket.Count-count, most-count
		}
	}
	*h = slices.DeleteFunc(*h, func(b Bucket) bool { return b.Count == 0 })
	return taken
}

func takeShare[T ~int64](from *T, share float64) T {
	part := min(T(float64(*from)*share), *from)
	*from -= part
	return part
}

// cutWindow divides w at a point. Time and CPU are divided exactly. Which stacks and calls
// came first is estimated, from what is common to its twins. The rest keeps the ids, and what happened once.
func cutWindow(w *Window, at cutPoint, c common) (head, rest *Window) {
	rest = w.clone()
	head = &Window{Sandbox: w.Sandbox, Link: w.Link, Start: w.Start, Paused: w.Paused, Unobserved: w.Unobserved, Programs: map[string]Program{}}
	head.Wall, head.Last = min(at.wall, w.Wall), false
	rest.Start, rest.Wall, rest.AfterBreak, rest.Paused, rest.Unobserved = head.End(), w.Wall-head.Wall, false, 0, 0
	rest.Nonce = w.LastID().String()[:16]
	head.Timeline, rest.Timeline = cutTimeline(w.Timeline, at)
	for _, slice := range head.Timeline {
		head.Idle += slice.Idle
	}
	rest.Idle = max(w.Idle-head.Idle, 0)

	cutMarks(head, rest, cutStacks(w, head, rest, at.cpu, c.stacks))
	for name, program := range rest.Programs {
		first := head.Programs[name]
		first.Processes = c.least.Programs[name].Processes
		if program.Processes -= min(first.Processes, program.Processes); first != (Program{}) {
			head.Programs[name], rest.Programs[name] = first, program
		}
	}
	for i, histogram := range rest.Histograms.all() {
		*head.Histograms.all()[i] = histogram.take(*c.least.Histograms.all()[i], maxValue)
	}
	cutMemory(head, rest)
	ofCPU, ofIdle := float64(head.CPU())/float64(max(w.CPU(), 1)), float64(head.Idle)/float64(max(w.Idle, 1))
	for i, flow := range rest.Transfers.flows() {
		if *flow != nil {
			*head.Transfers.flows()[i] = &Flow{takeShare(&(*flow).In, ofCPU), takeShare(&(*flow).Out, ofCPU)}
		}
	}
	head.Waiting = Waiting{takeShare(&rest.Waiting.RSSByteSeconds, ofIdle), takeShare(&rest.Waiting.SandboxByteSeconds, ofIdle)}
	head.Agent.CPU, head.Agent.Samples = takeShare(&rest.Agent.CPU, ofCPU), takeShare(&rest.Agent.Samples, ofCPU)
	head.Totals.Wall, head.Totals.CPU, head.Totals.AgentCPU = w.Totals.Wall-rest.Wall, w.Totals.CPU-rest.CPU(), w.Totals.AgentCPU-rest.Agent.CPU
	return head, rest
}

func cutTimeline(timeline []Slice, at cutPoint) (head, rest []Slice) {
	for _, slice := range timeline {
		switch {
		case at.wall <= 0:
			rest = append(rest, slice)
		case slice.Wall <= at.wall:
			head, at = append(head, slice), cutPoint{at.wall - slice.Wall, at.cpu - slice.CPU}
		default:
			first, share := slice, float64(at.wall)/float64(slice.Wall)
			first.Wall, first.CPU = at.wall, min(max(at.cpu, 0), slice.CPU)
			first.Idle, first.BusyWait = takeShare(&slice.Idle, share), takeShare(&slice.BusyWait, share)
			slice.Wall, slice.CPU = slice.Wall-first.Wall, slice.CPU-first.CPU
			head, rest, at = append(head, first), append(rest, slice), cutPoint{}
		}
	}
	return head, rest
}

// cutStacks gives head so much CPU, first from what is common, and returns it by mark. Waits go by the time that each part covers.
func cutStacks(w, head, rest *Window, cpu time.Duration, common map[string]int64) map[Mark]time.Duration {
	samples, common := samplesOf(w), maps.Clone(common)
	taken, left := make([]int64, len(samples)), int64(cpu)
	for _, room := range [...]func(int) int64{
		func(i int) int64 {
			key := stackKey(samples[i])
			shared := min(common[key], samples[i].Value[ValueCPU])
			common[key] -= shared
			return shared
		},
		func(i int) int64 { return samples[i].Value[ValueCPU] - taken[i] },
	} {
		rooms, total := make([]int64, len(samples)), int64(0)
		for i := range samples {
			rooms[i] = room(i)
			total = plus(total, rooms[i])
		}
		for i, room := range rooms {
			part := min(room, left)
			if left < total && room < total {
				part = int64(float64(left) * float64(room) / float64(total))
			}
			taken[i], left, total = taken[i]+part, left-part, total-room
		}
	}

	marked, first, second := map[Mark]time.Duration{}, NewStackBuilder(), NewStackBuilder()
	for i, sample := range samples {
		stack, marks, count := AppendFrames(nil, sample), AppendMarks(nil, sample), sample.Value[ValueSamples]
		wait := sample.Value[ValueWait]
		if earlier := takeShare(&wait, float64(head.Wall)/float64(max(w.Wall, 1))); earlier > 0 {
			first.AddWait(stack, earlier, marks...)
		}
		if len(stack) > 0 && taken[i] > 0 {
			name := stack[0].Function
			from, to := rest.Programs[name], head.Programs[name]
			if taken[i] = min(taken[i], int64(from.CPU)); taken[i] > 0 {
				from.CPU, to.CPU = from.CPU-time.Duration(taken[i]), to.CPU+time.Duration(taken[i])
				rest.Programs[name], head.Programs[name] = from, to
				first.Add(stack, takeShare(&count, float64(taken[i])/float64(sample.Value[ValueCPU])), taken[i], marks...)
			}
			for _, mark := range marks {
				marked[mark] += time.Duration(taken[i])
			}
		}
		if left := sample.Value[ValueCPU] - taken[i]; left > 0 || count > 0 || wait > 0 {
			second.add(stack, weight{count, left, wait}, marks)
		}
	}
	head.Stacks, rest.Stacks = first.Profile(), second.Profile()
	return marked
}

func cutMarks(head, rest *Window, cpu map[Mark]time.Duration) {
	calls, wall, spans := map[Mark]int64{}, map[Mark]time.Duration{}, rest.Marks.Spans
	rest.Marks.Spans = nil
	for _, span := range spans {
		if span.Offset <= head.Wall {
			first := span
			if first.Wall = min(span.Wall, head.Wall-span.Offset); first.Wall < span.Wall {
				first.Calls = takeShare(&span.Calls, float64(first.Wall)/float64(span.Wall))
			}
			head.Marks.Spans = append(head.Marks.Spans, first)
			if calls[span.Mark], wall[span.Mark] = calls[span.Mark]+first.Calls, wall[span.Mark]+first.Wall; first.Wall == span.Wall {
				continue
			}
			span.Offset, span.Wall = head.Wall, span.Wall-first.Wall
		}
		span.Offset -= head.Wall
		rest.Marks.Spans = append(rest.Marks.Spans, span)
	}
	for i := range rest.Marks.Activities {
		a := &rest.Marks.Activities[i]
		first := Activity{Mark: a.Mark, Calls: min(calls[a.Mark], a.Calls), Wall: min(wall[a.Mark], a.Wall), PeakRSS: a.PeakRSS}
		share := min(float64(cpu[a.Mark])/float64(max(a.CPU, 1)), 1)
		first.CPU, first.Nested, first.Shared = takeShare(&a.CPU, share), takeShare(&a.Nested, share), takeShare(&a.Shared, share)
		a.Calls, a.Wall = a.Calls-first.Calls, a.Wall-first.Wall
		for left := first.Calls; len(a.Course) > 0 && a.Course[0].Calls <= left && left > 0; a.Course = a.Course[1:] {
			first.Course, left = append(first.Course, a.Course[0]), left-a.Course[0].Calls
		}
		for k, histogram := range a.Histograms.all() {
			*first.Histograms.all()[k] = histogram.take(slices.Clone(*histogram), first.Calls)
		}
		if first.Calls > 0 || first.Wall+first.CPU > 0 {
			head.Marks.Activities = append(head.Marks.Activities, first)
		}
	}
}

// cutMemory gives each part the peaks and the byte-seconds of its slices.
func cutMemory(head, rest *Window) {
	head.Memory.Limit, head.Memory.Machine = rest.Memory.Limit, rest.Memory.Machine
	levels := func(s Slice) [8]int64 {
		return [...]int64{s.RSS, s.PSS, s.Heap, s.Live, s.Sandbox, s.Sandbox, s.Cache, s.Tmpfs}
	}
	measure := func(timeline []Slice, i int) (peak, last int64, area float64) {
		for _, slice := range timeline {
			last = levels(slice)[i]
			peak, area = max(peak, last), area+float64(last)*slice.Wall.Seconds()
		}
		return peak, last, area
	}
	for i, gauge := range rest.Memory.gauges() {
		peak, last, before := measure(head.Timeline, i)
		later, _, after := measure(rest.Timeline, i)
		if g := *gauge; g != nil && before > 0 {
			*head.Memory.gauges()[i] = &Gauge{
				Source: g.Source, Peak: min(peak, g.Peak), Last: min(last, g.Peak), ByteSeconds: takeShare(&g.ByteSeconds, before/(before+after)),
			}
			if later > 0 && peak > later {
				g.Peak = min(later, g.Peak)
			}
		}
	}
}
