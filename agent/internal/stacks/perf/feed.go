// Package perf samples native stacks with the kernel's perf events, and with eBPF on top where that is allowed.
//
// Events are opened on the threads that exist, one for each processor, and all that those start inherit
// them. An heir's rate cannot be changed, and each further event would be copied at every fork. So
// the kernel's rate changes seldom, by opening the events again, and between changes samples are
// thinned before the costly part, which is unwinding.
package perf

import (
	"slices"
	"time"

	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/agent/internal/stacks/native"
	"github.com/sandprof/sandprof/agent/internal/stacks/perf/event"
	"github.com/sandprof/sandprof/agent/internal/tree"
	"github.com/sandprof/sandprof/internal/proc"
	"github.com/sandprof/sandprof/window"
)

// The values of Sample.Source.
const (
	SourcePerf = "perf events"
	SourceEBPF = "eBPF on perf events"
)

const (
	noteUserOnly  = "time in the kernel is not sampled, and has no stack; give the agent CAP_PERFMON, or set kernel.perf_event_paranoid to 1"
	noteLost      = "the agent fell behind the kernel's samples, and some were lost; leave it more CPU, or lower --rate"
	noteThrottled = "the kernel dropped samples to keep within kernel.perf_event_max_sample_rate; raise that, or lower --rate"
)

// Config is what a Feed is built on.
type Config struct {
	FS    *proc.FS
	Store *native.Store
	// Sleepers gives the stacks of threads that fell asleep before eBPF began to time waits.
	Sleepers       stacks.Sleepers
	GVisor, NoEBPF bool
}

// Feed implements stacks.Feed.
type Feed struct {
	Config
	// run is nil while it is stopped.
	*run
	// noProbes is why eBPF cannot be had, once that is known.
	noProbes error
}

// run is all that lasts from a Start to its Stop.
type run struct {
	rings   rings
	sampler event.Sampler
	// clockOffset is the agent's clock less the kernel's, which differ in a time namespace.
	clockOffset time.Duration

	origins   map[uint64]*origin
	processes map[int]*process
	ending    []ending
	// room is the number of descriptors left for origins, and threads the number that are known.
	room, threads int
	// confused means that records were lost, so that what is known of the processes may be wrong.
	confused               bool
	sweptAt, begunAfreshAt time.Duration

	// moment and sink are those of the Collect under way.
	moment stacks.Moment
	sink   stacks.FeedSink
	// notes wait for a sink.
	notes []window.Note

	unwinding
	probing
}

// New returns a Feed that holds nothing until it is started.
func New(config Config) *Feed { return &Feed{Config: config} }

// Start implements stacks.Feed.
func (f *Feed) Start(moment stacks.Moment, members []*tree.Process) error {
	rings, err := openRings(processorsOf(members))
	if err != nil {
		return f.explain(err)
	}
	f.run = &run{
		rings: rings, sampler: rings.sampler(moment), clockOffset: clockOffset(f.FS), moment: moment, sweptAt: moment.Now,
		origins: map[uint64]*origin{}, processes: map[int]*process{}, room: descriptorAllowance(),
	}
	// Other processes may come, so only a kernel that refuses the agent's own thread is a reason to give up.
	trial, err := f.sampler.Follow(0, rings.all[0].processor)
	if err != nil {
		f.Stop()
		return f.explain(err)
	}
	trial.Close()
	if f.shortest, f.hurriedAt = f.sampler.Period, moment.Now; f.sampler.UserOnly {
		f.note(window.TopicStacks, noteUserOnly)
	}
	f.cover(members)
	return nil
}

// Stop implements stacks.Feed.
func (f *Feed) Stop() {
	if f.run == nil {
		return
	}
	f.forgetAll()
	f.rings.close()
	if f.probes != nil {
		f.probes.Close()
	}
	f.run = nil
}

// Collect implements stacks.Feed.
func (f *Feed) Collect(moment stacks.Moment, members []*tree.Process, sink stacks.FeedSink) {
	f.moment, f.sink = moment, sink
	f.setPace()
	f.rings.read(f.take)
	f.collectProbes()
	f.reportExits()
	if !moment.Last {
		// An event that has been inherited cannot be given a program, so eBPF needs new ones too.
		period := f.wantedPeriod()
		if f.loadProbes() || (f.confused || period != f.sampler.Period) && moment.Now-f.begunAfreshAt >= time.Second {
			f.forgetAll()
			f.sampler.Period = period
			f.setPace()
			f.confused, f.begunAfreshAt = false, moment.Now
		}
		f.sweep(members)
		f.cover(members)
	}
	for _, note := range f.notes {
		sink.Note(note.Topic, note.Reason)
	}
	f.notes, f.sink = nil, nil
}

func (f *Feed) take(ring *ring, record *event.Record) {
	switch record.Kind {
	case event.Other:
	case event.Lost:
		f.confused = true
		f.note(window.TopicStacks, noteLost)
	case event.Throttled:
		f.note(window.TopicStacks, noteThrottled)
	default:
		if from := f.origins[record.Event]; from != nil {
			f.follow(ring, from, record)
		}
	}
}

func (r *run) note(topic window.Topic, reason string) {
	if note := (window.Note{Topic: topic, Reason: reason}); !slices.Contains(r.notes, note) {
		r.notes = append(r.notes, note)
	}
}

// Patience implements stacks.Feed. It is half of what a ring lasts.
func (f *Feed) Patience() time.Duration {
	return f.sampler.Period * time.Duration(f.rings.capacity(f.sampler.Stack)) / 2
}

// Held implements stacks.Feed.
func (f *Feed) Held() (held int64) {
	if f.run == nil {
		return 0
	}
	for i := range f.rings.all {
		held += f.rings.all[i].Held()
	}
	if f.probes != nil {
		held += f.probes.Held()
	}
	return held
}
