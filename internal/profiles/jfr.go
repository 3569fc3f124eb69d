package profiles

import (
	"bytes"
	"errors"
	"time"

	"github.com/sandprof/sandprof/internal/jfr"
	"github.com/sandprof/sandprof/window"
)

// JFR reads a recording of Java Flight Recorder or async-profiler.
func JFR(data []byte, options Options) (*Profile, error) {
	const mostKnown, roomForAllConstants = 16 << 10, 512 << 20
	p := newProfile("JFR", data, options)
	p.steps *= 4 // an event of a dozen bytes has a whole stack
	var first, last time.Time
	var stack []*window.Frame
	known := map[*window.Frame]*window.Frame{}
	visit := func(event *jfr.Event) {
		if p.err != nil {
			return
		} else if len(known) > mostKnown {
			clear(known)
		}
		stack = stack[:0]
		for _, frame := range event.Frames {
			if known[frame] == nil {
				known[frame] = p.frame(*frame)
			}
			stack = append(stack, known[frame])
		}
		p.add(p.under(p.program("java"), stack), p.jfrValue(event, options))
		if first.IsZero() || event.Time.Before(first) {
			first = event.Time
		}
		if event.Time.After(last) {
			last = event.Time
		}
	}
	var err error
	if options.Memory >= roomForAllConstants {
		err = jfr.Read(bytes.NewReader(data), int64(len(data)), visit)
	} else {
		err = followJFR(data, visit)
	}
	if err != nil {
		p.failf("%w", err)
	}
	p.setTime(window.InstantOf(first), last.Sub(first))
	return p.finish()
}

// followJFR is jfr.Read in little memory.
func followJFR(data []byte, visit func(*jfr.Event)) error {
	for follower := jfr.Follow(bytes.NewReader(data)); jfr.Sniff(data); {
		if progress, err := follower.Poll(visit); err != nil || progress == jfr.Finished {
			return err
		} else if progress == jfr.Waiting {
			break
		}
	}
	return errors.New("it is not a finished recording")
}

func (p *Profile) jfrValue(event *jfr.Event, options Options) Value {
	switch {
	case event.Kind == jfr.Allocation:
		return Value{Allocated: event.Weight}
	case event.Kind == jfr.Wait:
		return Value{Wait: time.Duration(event.Weight)}
	case event.Kind == jfr.Native:
		p.note(window.TopicStacks, "JFR does not say whether a thread in a native method ran, so that time is a wait; sandprof flamegraph --type wall draws it")
		return Value{Wait: time.Duration(event.Weight)}
	case event.Weight == 0:
		return p.count(options)
	}
	p.note(window.TopicStacks, "JFR's CPU is its samples times their period, and the JDK's own leave out the collector, the compiler and native code")
	return Value{Samples: 1, CPU: time.Duration(event.Weight)}
}
