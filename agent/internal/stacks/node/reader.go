package node

import (
	"encoding/json"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/internal/proc"
	"github.com/sandprof/sandprof/internal/rawsys"
	"github.com/sandprof/sandprof/window"
)

const (
	maxThreads = 256
	readGap    = 40 * time.Millisecond
	// reportLag allows for a helper that has yet to start, on a busy machine.
	reportLag = 5 * time.Second
	// wakeCPU is the work for which a hook that sleeps is woken.
	wakeCPU = 20 * time.Millisecond
	// helloCPU is the work after which a process is taken to have no hook.
	helloCPU = time.Second
	// These hold unless the user chose the rate. A sample costs the program's own thread, and not the agent's budget.
	shortestInterval, longestInterval = 10 * time.Millisecond, 50 * time.Millisecond
)

const (
	needs = "the hook needs Node 18.16, " + Variable + " and SANDPROF_AGENT as the agent set them, " +
		"and none of --inspect, --prof, the permission model, ulimit -v and a ulimit -n under 64"
	// notLoaded stays true if the hook was only slow to start, as on a busy host.
	notLoaded    = "it had no JavaScript stacks after a second of CPU; " + needs
	lostReports  = "the Node hook's reports came faster than they were read, and some were dropped; try a lower --rate"
	unread       = "its last allocations were left out, since V8 gives them only after a full collection, which would have delayed its exit"
	sharedThread = "it uses the inspector itself, so its allocations were not sampled"
)

type reader struct {
	stacks.Reporting
	runtime *Runtime
	pid     int
	link    *link
	// hooked means that there has been a link, or a note that there is none.
	hooked bool
	// threads are keyed by the ids that the hook gives.
	threads map[int]*thread
	frames  []*window.Frame

	readAt time.Duration
	told   order
	// asleep means that the hook waits to be woken. used is the process's CPU from then, or from the last search for a link.
	asleep bool
	used   time.Duration
}

// order is a line of JSON to the hook. The interval is in microseconds.
type order struct {
	interval int64
	fixed    bool
}

type thread struct {
	// id is in the agent's PID namespace.
	id         int
	held, live int64
	seenAt     time.Duration
	sampling   bool
	// blocked is the stack of a call that is under way, and resting that of the latest samples.
	blocked, resting []*window.Frame
	restingAt        time.Duration
}

func (*reader) Source() string        { return "Node, through the hook" }
func (*reader) Method() stacks.Method { return stacks.Sighted }

func (r *reader) Collect(moment stacks.Moment, sink stacks.Sink) error {
	if moment.Now < r.readAt && !moment.Closing && !moment.Last {
		return nil
	}
	r.readAt = moment.Now + readGap
	if r.link == nil && (moment.Used != r.used || moment.Quiet < 2*time.Second || moment.Last) {
		r.link, r.used = r.runtime.claim(r.pid), moment.Used
	}
	if r.link == nil {
		if !r.hooked && moment.Used >= helloCPU {
			r.hooked = true
			sink.Note(window.TopicStacks, notLoaded)
		}
		return nil
	}
	r.hooked = true
	r.link.receive(r.runtime.buffer(), func(line []byte) { r.take(line, moment, sink) })
	if r.link.lost {
		r.link.lost = false
		sink.Note(window.TopicStacks, lostReports)
	}
	if r.link.fd == rawsys.NoFile {
		// The process may have replaced itself with another Node.
		*r = reader{runtime: r.runtime, pid: r.pid, hooked: true}
	} else {
		r.instruct(moment)
	}
	return nil
}

// instruct wakes the hook when there is work again, and tells it of a new rate.
func (r *reader) instruct(moment stacks.Moment) {
	wanted := order{min(max(moment.Interval, shortestInterval), longestInterval).Microseconds(), moment.Fixed}
	changed := (time.Duration(wanted.interval-r.told.interval) * time.Microsecond).Abs() >= shortestInterval
	if moment.Fixed {
		wanted.interval = max(moment.Interval.Microseconds(), 1)
		changed = wanted != r.told
	}
	if r.asleep && moment.Used-r.used >= wakeCPU || !r.asleep && changed {
		line := fmt.Appendf(nil, "{\"interval\":%d,\"fixed\":%t}\n", wanted.interval, wanted.fixed)
		if _, err := r.link.fd.Send(line); err == nil {
			r.told, r.asleep = wanted, false
		}
	}
}

func (r *reader) take(line []byte, moment stacks.Moment, sink stacks.Sink) {
	var got report
	if json.Unmarshal(line, &got) != nil {
		return
	}
	if r.link.lost = r.link.lost || got.Lost; got.Asleep {
		r.asleep, r.used = true, moment.Used
	}
	if got.Ended {
		delete(r.threads, got.TID)
		r.sumHeaps(sink)
	} else if th := r.thread(got.TID); th != nil {
		r.takeStacks(th, &got, sink)
		if got.Held > 0 {
			const mostBytes = 1 << 46
			th.held, th.live = min(got.Held, mostBytes), min(max(got.Live, 0), got.Held, mostBytes)
			r.sumHeaps(sink)
		}
	}
	if got.Unread {
		sink.Note(window.TopicAllocations, unread)
	}
	if got.Shared {
		sink.Note(window.TopicAllocations, sharedThread)
	}
}

func (r *reader) takeStacks(th *thread, got *report, sink stacks.Sink) {
	// Deep stacks in every pair could make a line cost far more than its length.
	const mostFrames = 1 << 21
	table, left := &r.runtime.frames, mostFrames
	each := func(pairs []int64, visit func(value int64)) {
		for ; len(pairs) >= 2 && left > 0; pairs, left = pairs[2:], left-len(r.frames) {
			if r.frames = got.stack(pairs[1], table, r.frames[:0]); len(r.frames) > 0 && pairs[0] > 0 {
				visit(pairs[0])
			}
		}
	}
	each(got.Seen, func(microseconds int64) {
		if at := time.Duration(microseconds) * time.Microsecond; at > th.seenAt {
			th.seenAt = at
			sink.Seen(th.id, at, r.frames)
		}
	})
	each(got.Allocated, func(bytes int64) { sink.Allocated(r.frames, bytes) })

	if th.sampling || got.Sampling {
		th.resting = nil
	}
	if th.sampling, th.blocked = got.Sampling, nil; got.Blocked != nil {
		th.blocked = got.stack(*got.Blocked, table, nil)
	} else if got.Resting != nil {
		th.resting, th.restingAt = got.stack(*got.Resting, table, nil), time.Duration(got.RestingAt)*time.Microsecond
	}
}

func (r *reader) sumHeaps(sink stacks.Sink) {
	var held, live int64
	for _, th := range r.threads {
		held, live = held+th.held, live+th.live
	}
	if held > 0 {
		sink.Heap("V8", held, live)
	}
}

func (r *reader) thread(own int) *thread {
	if r.threads[own] == nil && own > 0 && len(r.threads) < maxThreads {
		if r.threads == nil {
			r.threads = map[int]*thread{}
		}
		r.threads[own] = &thread{id: r.outerID(own)}
	}
	return r.threads[own]
}

// outerID translates the id of a thread that has a PID namespace and a /proc of its own.
func (r *reader) outerID(own int) int {
	if r.link.ownPID == r.pid {
		return own
	}
	if own == r.link.ownPID {
		return r.pid
	}
	fs := r.runtime.fs
	tids, _ := fs.Threads(r.pid, nil)
	for _, tid := range tids {
		status, _ := fs.Read(fs.ThreadPath(r.pid, tid, "status"))
		if id, namespaces := proc.InnerID(status); namespaces > 0 && id == own {
			return tid
		}
	}
	return own // it has ended
}

func (r *reader) byID(tid int) *thread {
	for _, th := range r.threads {
		if th.id == tid {
			return th
		}
	}
	return nil
}

// Stack is the cue that a thread runs, so what is known of its last wait is out of date.
func (r *reader) Stack(tid int, buffer []*window.Frame) ([]*window.Frame, error) {
	if th := r.byID(tid); th != nil {
		th.resting = nil
	}
	return buffer, nil
}

func (r *reader) Waiting(tid int, since time.Duration, buffer []*window.Frame) ([]*window.Frame, error) {
	th := r.byID(tid)
	switch {
	case th == nil && tid != r.pid, r.link == nil && r.hooked:
		return buffer, nil
	case th != nil && th.blocked != nil:
		return append(buffer, th.blocked...), nil
	case r.polls(tid):
		buffer = append(buffer, r.runtime.frames.intern(window.Frame{Function: frameEventLoop}))
		// execSync polls too, and the report that tells of it may be on its way.
		if r.readAt-since < reportLag {
			return buffer, stacks.ErrPending
		}
		return buffer, nil
	// Samples from before the wait rest in a long computation just as well.
	case th != nil && th.resting != nil && (th.restingAt >= since || !th.sampling):
		return append(buffer, th.resting...), nil
	default:
		return buffer, stacks.ErrPending
	}
}

// polls reports whether the kernel says that a thread is in libuv's wait for events.
func (r *reader) polls(tid int) bool {
	text, _ := r.runtime.fs.Read(r.runtime.fs.ThreadPath(r.pid, tid, "syscall"))
	call, ok := proc.Number(text)
	return ok && call == unix.SYS_EPOLL_PWAIT
}

// Close keeps the link of a process that lives on, which may be attached again.
func (r *reader) Close() {
	if r.link != nil {
		r.runtime.release(r.link)
	}
}
