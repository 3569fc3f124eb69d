package agent

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/sandprof/sandprof/agent/internal/control"
	"github.com/sandprof/sandprof/agent/internal/marks"
	"github.com/sandprof/sandprof/agent/internal/supervise"
	"github.com/sandprof/sandprof/window"
)

// markPatience bounds the delay that a stuck agent causes the workload.
const markPatience = time.Second

// The fields that say whose a call is.
const (
	forParent = "\towner=parent"
	untilExit = "\tuntil=exit"
)

// address is that of the agent of this run, or else of the one that watches.
func address() string { return cmp.Or(os.Getenv(control.Variable), control.WellKnown) }

// Trace makes the running agent trace its Python processes' allocations for a time. It returns once they have been told.
func Trace(length time.Duration) error { return ask(verbTrace, length.String()) }

// Flush makes the running agent export all that it has, and waits until it has.
func Flush() error { return ask(verbFlush, "") }

func ask(verb, argument string) error {
	err := control.Call(address(), verb+" "+argument, supervise.ExitWait)
	if errors.Is(err, control.ErrNoAgent) {
		return fmt.Errorf("%w here; call %s from a command under sandprof-agent run, or beside sandprof-agent watch", err, verb)
	}
	return err
}

// Mark is a mark that a command makes for the process that called it. Its methods
// return once the agent has taken its reading, and do nothing if there is no agent.
// Programs that mark themselves use package mark.
type Mark struct {
	Kind, Name string
	// WholeSandbox makes the call cover every profiled process, and not only the caller and its descendants.
	WholeSandbox bool
	// Traceparent is the place in a trace that the call is made from, if any.
	Traceparent string
	// Cost is what the call cost in US dollars, as a model's does.
	Cost float64
}

// Check reports a kind that does not exist.
func (m Mark) Check() error {
	_, err := marks.ParseKind(m.Kind)
	return err
}

// Begin begins a call.
func (m Mark) Begin() error { return m.send(marks.Begin, forParent) }

// End ends the latest call of the mark.
func (m Mark) End() error { return m.send(marks.End, forParent) }

// Event marks a moment.
func (m Mark) Event() error { return m.send(marks.Event, forParent) }

// Run replaces this process with a command, as one call. It runs it whatever becomes of the mark, and never returns.
func (m Mark) Run(args []string) {
	if err := cmp.Or(m.send(marks.Begin, untilExit), m.Check()); err != nil {
		warn(os.Stderr, "%v", err)
	}
	supervise.Exec(supervise.Workload{Args: args, Env: os.Environ()})
}

func (m Mark) send(verb marks.Verb, owner string) error {
	name := marks.OneLine(m.Name)
	line := string(verb) + " " + cmp.Or(marks.OneLine(m.Kind), `""`) + " " + name + owner + "\tpid=" + strconv.Itoa(os.Getpid())
	if m.WholeSandbox {
		line += "\tcovers=sandbox"
	}
	if caller := window.ParseTraceparent(m.Traceparent); !caller.IsZero() {
		line += "\ttraceparent=" + caller.String()
	}
	if m.Cost > 0 {
		line += "\tcost=" + strconv.FormatFloat(min(m.Cost, marks.MostDollars), 'g', -1, 64)
	}
	patience := markPatience
	if m.Kind == string(window.KindCheckpoint) {
		patience = supervise.ExitWait // for the export
	}
	err := control.Call(address(), line, patience)
	switch {
	case errors.Is(err, control.ErrNoAgent):
		return nil
	case err == nil && len(name) > window.MaxMarkBytes && verb != marks.End:
		return fmt.Errorf("the name is longer than %d bytes, so it counts as %s", window.MaxMarkBytes, window.OtherMarks)
	}
	return err
}
