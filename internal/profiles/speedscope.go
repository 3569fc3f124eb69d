package profiles

import (
	"cmp"
	"strings"

	"github.com/sandprof/sandprof/window"
)

type speedscopeFile struct {
	Exporter string
	Shared   struct{ Frames list[speedscopeFrame] }
	Profiles list[speedscopeProfile]
}

type speedscopeFrame struct {
	Name, File string
	Line       int
}

type speedscopeProfile struct {
	Type, Name, Unit     string
	StartValue, EndValue float64
	Samples              list[[]int32]
	Weights              []float64
	Events               list[speedscopeEvent]
}

type speedscopeEvent struct {
	Type  string
	At    float64
	Frame int32
}

type speedscope struct {
	*Profile
	shared []*window.Frame
	// rooted means that stacks start with their programs.
	rooted bool
}

// Speedscope reads sampled and evented profiles, and adds up those of a file, which are mostly its threads.
func Speedscope(data []byte, options Options) (*Profile, error) {
	p := &speedscope{Profile: newProfile("speedscope", data, options)}
	var file speedscopeFile
	p.unmarshal(data, &file)
	p.rooted = file.Exporter == "sandprof"
	for _, f := range file.Shared.Frames {
		p.shared = append(p.shared, p.frame(window.Frame{Function: cmp.Or(f.Name, anonymous), File: f.File, Line: f.Line}))
	}
	for _, one := range file.Profiles {
		unit := p.unit(one.Unit, options)
		switch {
		case p.rooted && strings.HasPrefix(one.Name, "base: "):
			p.failf("it is the difference of two profiles; give both, with --diff")
		case one.Type == "sampled":
			p.sampled(&one, unit)
		case one.Type == "evented":
			p.evented(one.Events, unit)
		default:
			p.failf("a profile's type is %.32q, not sampled or evented", one.Type)
		}
		if !p.rooted {
			p.setTime(0, max(p.Wall, scale(timeUnit(one.Unit), one.EndValue-one.StartValue)))
		}
	}
	return p.finish()
}

func (p *speedscope) unit(name string, options Options) Value {
	switch {
	case timeUnit(name) > 0 && options.Count.Wait > 0:
		return Value{Wait: timeUnit(name)}
	case timeUnit(name) > 0:
		p.note(window.TopicStacks, "speedscope does not say whether a thread ran or waited, so all of its time was taken for CPU; --unit wall says otherwise")
		return Value{CPU: timeUnit(name)}
	case name == "bytes":
		return Value{Held: 1}
	case name != "none":
		p.failf("a profile's unit is %.32q, which is not one of speedscope's", name)
	}
	return p.count(options)
}

// enter returns the call of a shared frame. The caller is nil at the root.
func (p *speedscope) enter(caller *call, index int32) *call {
	if index < 0 || int(index) >= len(p.shared) {
		p.failf("frame %d is not among its %d frames", index, len(p.shared))
		return caller
	}
	if caller == nil && p.rooted {
		return p.program(p.shared[index].Function)
	} else if caller == nil {
		caller = p.program("")
	}
	return p.callee(caller, p.shared[index])
}

func (p *speedscope) sampled(one *speedscopeProfile, unit Value) {
	if len(one.Samples) != len(one.Weights) {
		p.failf("a profile has %d samples and %d weights", len(one.Samples), len(one.Weights))
	}
	for i := 0; i < len(one.Samples) && p.err == nil; i++ {
		var at *call
		for _, index := range one.Samples[i] {
			at = p.enter(at, index)
		}
		if at == nil {
			at = p.program("")
		}
		p.add(at, unit.times(one.Weights[i]))
	}
}

func (p *speedscope) evented(events []speedscopeEvent, unit Value) {
	open, frames := []*call{nil}, []int32{-1}
	for i := 0; i < len(events) && p.err == nil; i++ {
		event, top := events[i], len(open)-1
		if i > 0 && event.At < events[i-1].At {
			p.failf("event %d comes before the one that it follows", i)
		} else if top > 0 {
			p.add(open[top], unit.times(event.At-events[i-1].At))
		}
		switch {
		case event.Type == "O":
			open, frames = append(open, p.enter(open[top], event.Frame)), append(frames, event.Frame)
		case event.Type == "C" && top > 0 && event.Frame == frames[top]:
			open, frames = open[:top], frames[:top]
		default:
			p.failf("event %d neither opens a frame nor closes the innermost one", i)
		}
	}
}
