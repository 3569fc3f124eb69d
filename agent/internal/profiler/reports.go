package profiler

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/sandprof/sandprof/agent/internal/marks"
	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/window"
)

// maxTracks bounds the threads of one process whose stacks are awaited.
const maxTracks = 512

// reports takes what one process's runtime says of itself. It is a stacks.Sink.
type reports struct {
	*Profiler
	target *target
	tracks map[int]*track
	used   estimates
	// uncoveredAt is when a thread of which the runtime says nothing last ran.
	uncoveredAt time.Duration
}

func newReports(p *Profiler, t *target) *reports {
	return &reports{Profiler: p, target: t, tracks: map[int]*track{}, uncoveredAt: p.now}
}

func (p *Profiler) stopReporting(t *target) {
	p.reporting = slices.DeleteFunc(slices.Clone(p.reporting), func(other *target) bool { return other == t })
}

// collect asks a reader for its report, and places the CPU that this settles.
func (p *Profiler) collect(t *target, last bool) {
	r, moment := t.reports, p.moment
	moment.Used, moment.Quiet, moment.Last = t.process.CPU(), p.now-t.process.Active, moment.Last || last
	err := t.reader.Collect(moment, r)
	for _, tid := range r.threadsAwaited() {
		r.resolve(r.tracks[tid], false)
	}
	if errors.Is(err, stacks.ErrGone) && !last {
		p.detach(t)
	} else if err != nil && !errors.Is(err, stacks.ErrGone) {
		r.Note(window.TopicStacks, err.Error())
	}
}

func (r *reports) threadsAwaited() (ids []int) {
	for tid, track := range r.tracks {
		if len(track.credits) > 0 && track.answered(&track.credits[0], r.moment.Now) {
			ids = append(ids, tid)
		}
	}
	slices.Sort(ids)
	return ids
}

func (r *reports) share(scope marks.Scope) marks.Share {
	return marks.Share{Program: r.enrol(r.target), Scope: scope}
}

func (r *reports) trackOf(tid int) *track {
	if r.tracks[tid] == nil && len(r.tracks) < maxTracks {
		r.tracks[tid] = &track{}
	}
	return r.tracks[tid]
}

// Seen implements stacks.Sink.
func (r *reports) Seen(tid int, at time.Duration, frames []*window.Frame) {
	track := r.trackOf(tid)
	if track == nil {
		return
	}
	track.reported = true
	scope, known := track.scopeAt(at)
	if !known {
		scope = r.scopes.ScopeOf(r.target.process, tid)
	}
	track.seen.add(at, r.tally.stackOr(r.share(scope), frames, window.FrameNative))
	if tid == r.target.process.PID || len(r.target.lastStack) == 0 {
		r.target.lastStack = append(r.target.lastStack[:0], frames...)
	}
}

// spare keeps a native stack, for the time of which the runtime will say nothing.
func (r *reports) spare(tid int, at time.Duration, id nodeID) {
	if track := r.trackOf(tid); track != nil {
		track.spares.add(at, id)
	}
}

func (r *reports) wantsSpares() bool { return r.now-r.uncoveredAt < time.Second }

// credit sets aside what a running thread is owed, for the stacks that will be reported of this time.
func (r *reports) credit(th *thread) {
	t, now := r.target, r.moment.Now
	track, cpu := r.trackOf(th.id), min(th.owed, t.unplaced)
	if track == nil || cpu == 0 {
		return
	}
	th.owed, t.unplaced = th.owed-cpu, t.unplaced-cpu
	// Only a thread that ran at both ends of a stretch is taken to have run all through it.
	from := max(now-max(cpu-th.owedBefore, 0), track.until)
	if th.ranBefore && track.until > 0 && now-track.until < 8*cpu {
		from = track.until
	}
	track.add(credit{from: from, until: now, cpu: cpu, scope: r.scopes.ScopeOf(t.process, th.id)})
	if !track.reported {
		r.uncoveredAt, r.feed.bare = r.now, r.feed.bare+cpu
	}
}

// creditRest does the same for what a thread has used since it was last caught running.
func (r *reports) creditRest(th *thread) {
	track, cpu := r.trackOf(th.id), min(th.owed, r.target.unplaced)
	if track == nil || cpu == 0 {
		return
	}
	th.owed, r.target.unplaced = th.owed-cpu, r.target.unplaced-cpu
	from, until := r.sources.Epoch+r.target.process.Born-cpu, r.moment.Now
	if track.until > 0 {
		from, until = track.until, min(track.until+cpu, until)
	}
	track.add(credit{from: from, until: until, cpu: cpu, scope: r.scopes.ScopeOf(r.target.process, th.id)})
}

// resolve places the credits that the runtime has had time to answer, or with all set every one.
func (r *reports) resolve(track *track, all bool) {
	done := 0
	for ; done < len(track.credits) && (all || track.answered(&track.credits[done], r.moment.Now)); done++ {
		c := &track.credits[done]
		share, found := r.share(c.scope), track.stacksFor(c, r.moment.Interval)
		if len(found) == 0 {
			reason := window.FrameNative
			if track.reported {
				reason = window.FrameNotSampled
			}
			r.add(share.Program, r.tally.bracketed(share, reason), c.cpu)
		}
		for i := range found {
			s, part := &found[i], c.cpu/time.Duration(len(found)-i)
			r.add(share.Program, s.node, part)
			if c.cpu -= part; !s.counted {
				s.counted = true
				r.countSamples(s.node, 1)
			}
		}
	}
	track.forget(done)
}

// Used implements stacks.Sink.
func (r *reports) Used(frames []*window.Frame, samples int, cpu time.Duration) {
	r.used.add(r.tally.stackOr(r.share(r.scopes.ScopeOf(r.target.process, 0)), frames, window.FrameNative), samples, cpu)
}

// Allocated implements stacks.Sink.
func (r *reports) Allocated(frames []*window.Frame, bytes int64) {
	const mostBytes = 1 << 46
	if len(frames) > 0 && bytes > 0 && bytes <= mostBytes {
		r.allocations.Add(window.Allocation{Program: r.target.program, Sampled: bytes}, frames)
	}
}

// Heap implements stacks.Sink.
func (r *reports) Heap(allocator string, held, live int64) {
	if r.sources.OnHeap != nil && held >= 0 && live >= 0 {
		r.sources.OnHeap(r.target.process, allocator, held, live)
	}
}

// Note implements stacks.Sink.
func (r *reports) Note(topic window.Topic, reason string) {
	r.note(window.Note{Topic: topic, Program: r.target.program, Reason: reason})
}

// settle places all that is awaited, and forgets the stacks, which are the open window's.
func (r *reports) settle() {
	for _, tid := range slices.Sorted(maps.Keys(r.tracks)) {
		track := r.tracks[tid]
		if r.resolve(track, true); r.moment.Now-track.until > time.Minute {
			delete(r.tracks, tid)
		}
		track.seen, track.spares, track.paid = nil, nil, nil
	}
	if t := r.target; t.unplaced > 0 {
		r.used.divide(t.unplaced, func(id nodeID, samples int, part time.Duration) {
			r.place(t, id, part)
			r.countSamples(id, samples)
		})
	}
	r.used = estimates{}
}
