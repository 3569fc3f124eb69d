package jvm

import (
	"errors"
	"fmt"
	"time"

	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/internal/jfr"
	"github.com/sandprof/sandprof/window"
)

const (
	// lookInterval spaces the work of Collect, however often the agent looks.
	lookInterval = 100 * time.Millisecond
	// blindStart is the CPU after which a JVM without counters is taken to have started.
	blindStart = 500 * time.Millisecond
	// waitLag is how long the sample of a thread that has begun to wait may take to arrive.
	waitLag = 2500 * time.Millisecond

	noteNoCounters   = "the JVM keeps no counters in /tmp/hsperfdata; start it without -XX:-UsePerfData or -XX:+PerfDisableSharedMem, and with a writable /tmp"
	noteTooBrief     = "the JVM ended before it was recorded: starting JFR costs it about a second of CPU, so that waits until it has used 1 s, or %d s if no processor is spare; --rate starts it at once"
	noteNoTime       = "the JVM ended while its recording was starting, which takes about half a second"
	noteTightHeap    = "the JVM's heap has under 16 MiB to spare, which a recording could exhaust; raise -Xmx to get Java stacks"
	noteTightClasses = "the JVM's room for classes is limited, and a recording could exhaust it; raise -XX:MaxMetaspaceSize or -XX:CompressedClassSpaceSize to get Java stacks"
	noteGuarded      = "the JVM has a security manager, which would see a recording's files as the program's, so it has no Java stacks"
	noteOldJDK       = "a JVM before version 16 has no allocation samples that are cheap enough to leave on"
)

// reader implements stacks.Reader.
type reader struct {
	stacks.Reporting
	runtime   *Runtime
	target    *target
	counters  *counters
	pace      pace
	listener  listener
	recording recording
	threads   threads

	lookedAt time.Duration
	// listening means that the JVM takes requests, and failed that no more are made.
	listening, failed bool
	noted             map[string]bool
}

func newReader(runtime *Runtime, t *target) *reader {
	r := &reader{
		runtime: runtime, target: t, counters: findCounters(t), noted: map[string]bool{},
		pace: newPace(runtime.processors(), runtime.gVisor), listener: listener{target: t}, threads: threads{target: t},
	}
	r.recording = recording{listener: &r.listener, engine: &flightRecorder{target: t}, repository: repository{target: t}}
	return r
}

// Source implements stacks.Reader.
func (r *reader) Source() string {
	name, how := "Java", "JFR"
	if r.counters.version > 0 {
		name = fmt.Sprint("Java ", r.counters.version)
	}
	if _, ok := r.recording.engine.(*asyncProfiler); ok {
		how = "async-profiler"
	}
	return name + ", through " + how
}

// Method implements stacks.Reader.
func (r *reader) Method() stacks.Method { return stacks.Sighted }

// Collect implements stacks.Reader.
func (r *reader) Collect(m stacks.Moment, sink stacks.Sink) error {
	if r.lookedAt != 0 && m.Now-r.lookedAt < lookInterval && !m.Closing && !m.Last {
		return nil
	}
	r.lookedAt, r.threads.listed = m.Now, false
	r.pace.observe(&m)
	if committed, used, ok := r.counters.read(); ok {
		sink.Heap("JVM heap", committed, used)
	} else if r.counters.file == nil {
		r.note(sink, window.TopicHeap, noteNoCounters)
	}
	starting := r.recording.starting != nil
	wallNow := time.Now()
	err := r.recording.read(m.Now, func(e *jfr.Event) { r.take(e, min(m.Now-wallNow.Sub(e.Time), m.Now), sink) })
	switch {
	case r.failed:
	case m.Last:
		r.noteEnd(sink, starting)
	case err == nil:
		err = r.drive(&m, sink)
	}
	if err != nil && !r.failed && r.target.alive() {
		r.fail(err, sink)
	}
	return nil
}

func (r *reader) note(sink stacks.Sink, topic window.Topic, reason string) {
	if !r.noted[reason] {
		r.noted[reason] = true
		sink.Note(topic, reason)
	}
}

func (r *reader) noteEnd(sink stacks.Sink, starting bool) {
	switch {
	case r.threads.inner != nil || r.noted[noteTightHeap] || r.noted[noteTightClasses] || r.noted[noteGuarded] || r.target.alive():
	case starting || r.listener.triggering:
		r.note(sink, window.TopicStacks, noteNoTime)
	case r.listener.doubts > 0 && !r.listening:
		r.note(sink, window.TopicStacks, errUncertain.Error())
	case r.recording.askedAt.IsZero():
		r.note(sink, window.TopicStacks, fmt.Sprintf(noteTooBrief, r.pace.start/time.Second))
	}
}

// drive takes the next step towards the recording that is wanted.
func (r *reader) drive(m *stacks.Moment, sink stacks.Sink) (err error) {
	c := r.counters
	if !r.listening {
		started := c.ready || c.file == nil && m.Used >= blindStart
		if !r.listener.triggering && (!started || !r.pace.due(m)) {
			return nil
		}
		if hazard := c.hazard(); hazard != "" && !r.listener.triggering {
			r.note(sink, window.TopicStacks, hazard)
			return nil
		}
		if r.listening, err = r.listener.open(&c.perfData); !r.listening {
			return err
		}
		r.recording.repository.shared = r.listener.foundRecorder
		if c.version > 0 && c.version < 16 {
			r.note(sink, window.TopicAllocations, noteOldJDK)
		}
	}
	return r.recording.keep(m.Now, r.pace.wanted(m), c.temporaryFolder())
}

// fail turns to async-profiler if JFR is missing, and otherwise gives up.
func (r *reader) fail(err error, sink stacks.Sink) {
	if errors.Is(err, errNoRecorder) && r.recording.repository.folder == "" && r.counters.loadsQuietly() {
		if library := r.runtime.asyncProfiler(); library != "" {
			r.recording.engine = &asyncProfiler{target: r.target, library: library}
			return
		}
	}
	r.failed = true
	r.note(sink, window.TopicStacks, err.Error())
	_ = r.recording.stop() // Then the lease ends it.
}

func (r *reader) take(e *jfr.Event, at time.Duration, sink stacks.Sink) {
	th := r.threads.find(e.Thread)
	switch e.Kind {
	case jfr.Allocation:
		// A thread's first sample weighs all that it allocated before the recording.
		if th.allocating {
			sink.Allocated(e.Frames, e.Weight)
		}
		th.allocating = true
		return
	case jfr.Execution:
		th.native, r.pace.workedAt = th.native[:0], r.lookedAt
	case jfr.Native:
		if th.native, th.nativeAt = append(th.native[:0], e.Frames...), at; mostlyWaits(e.Frames[0].Function) {
			return
		}
	case jfr.Wait:
		return // Only a recording of the user's has these, and only once they are over.
	}
	if th.id != 0 {
		sink.Seen(th.id, at, e.Frames)
	}
}

// Waiting implements stacks.Reader. JFR sees a thread that waits in a native method, as for a socket, but not one that is parked.
func (r *reader) Waiting(tid int, since time.Duration, buffer []*window.Frame) ([]*window.Frame, error) {
	th := r.threads.outer[tid]
	if th == nil {
		return buffer, nil
	}
	if len(th.native) > 0 && th.nativeAt >= since {
		return append(buffer, th.native...), nil
	}
	if r.recording.running && r.recording.period > 0 && r.lookedAt-since < waitLag {
		return buffer, stacks.ErrPending
	}
	return buffer, nil
}

// Close implements stacks.Reader.
func (r *reader) Close() {
	if r.target.alive() {
		r.recording.leave()
	} else {
		r.listener.sweep()
		if !r.recording.askedAt.IsZero() {
			r.recording.repository.sweep(r.counters.temporaryFolder(), r.recording.askedAt)
		}
	}
	r.recording.engine.sweep()
	r.recording.hangUp()
	r.recording.repository.close()
	r.counters.close()
	_ = r.target.root.Close() // It was only read.
}
