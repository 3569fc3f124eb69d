// Package pyhook is the agent's side of a hook in the workload's Python processes.
//
// sitecustomize.py says hello, and is then inert. When the agent wants stacks or
// allocations it sends a signal, and sandprof_session.py connects and takes orders, one a line:
//
//	stack THREAD              is answered by: stack THREAD FRAME...
//	trace SECONDS burst|asked by: told; then change BYTES FRAME... for as long; then traced [unsafe]
//	bye
//
// Frames are numbers, innermost first, each defined beforehand by: frame NUMBER LINE FUNCTION<tab>FILE.
package pyhook

import (
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/agent/internal/tree"
	"github.com/sandprof/sandprof/window"
)

// Prefix starts each line from a hook.
const Prefix = "py "

const (
	// A call that goes unanswered is repeated after firstRetry, and then ever less often.
	firstRetry = 100 * time.Millisecond
	// After maxCalls of them, the program has most likely taken the signal for itself.
	maxCalls  = 8
	maxHellos = 1024
	// longestPolling is how long a process is watched closely for a moment to call it.
	longestPolling = time.Minute
	// Forever is the length of a trace that has no end.
	Forever = time.Duration(math.MaxInt64 / 2)
)

// Link is a connection from a hook.
type Link interface {
	// Tell sends a line, if there is room for it.
	Tell(line string)
	Closed() bool
}

// Config sets up Hooks.
type Config struct {
	// Call sends the signal to a process's main thread.
	Call func(pid int)
	// Undisturbed reports whether a process's main thread would take the signal now without a system call failing.
	Undisturbed func(*tree.Process) bool
	// PollGap is how often that is asked at first while a burst waits.
	PollGap time.Duration
	// Installed means that every Python should have the hook.
	Installed bool
	// Bursts allows tracing that nobody asked for, as long as HasRoom says that there is memory to spare.
	Bursts  bool
	HasRoom func() bool
	// OnHook is told of each process that turns out to have the hook.
	OnHook func(*tree.Process)
}

// hooked is a process that has the hook.
type hooked struct {
	*tree.Process
	// link is nil between sessions.
	link    Link
	version string
	calls   int
	callAt  time.Duration

	frames []*window.Frame
	// stacks has each thread's latest, if they are wanted.
	stacks map[int][]*window.Frame

	// tracing means that an order to trace is under way, and told that it has been taken in.
	tracing, told bool
	// orderedUntil is the end of the last request that it was sent.
	orderedUntil time.Duration
	growth       growthWatch
}

// Hooks follows the processes that have the hook. It is for one goroutine.
type Hooks struct {
	config    Config
	hellos    []int
	processes []*hooked
	// without are the Python processes that have not said hello.
	without []*hooked
	links   map[Link]*hooked
	now     time.Duration
	// traceUntil is the end of the latest request.
	traceUntil time.Duration
	// burstFrom keeps the bursts of different processes apart.
	burstFrom   time.Duration
	allocations stacks.Allocations
	notes       []window.Note
}

// New returns hooks of which none has said hello.
func New(config Config) *Hooks { return &Hooks{config: config, links: map[Link]*hooked{}} }

func (h *Hooks) find(pid int) *hooked {
	if at := slices.IndexFunc(h.processes, func(p *hooked) bool { return p.PID == pid }); at >= 0 {
		return h.processes[at]
	}
	return nil
}

// Take takes a line without its prefix. Sender is the pid of the link's other end, or 0 if that is not told.
func (h *Hooks) Take(link Link, sender int, line string) {
	verb, rest, _ := strings.Cut(line, " ")
	word, rest, _ := strings.Cut(rest, " ")
	number, _ := strconv.ParseInt(word, 10, 64)
	if sender == 0 {
		sender = int(number)
	}
	switch p := h.links[link]; {
	case verb == "hello":
		if len(h.hellos) < maxHellos {
			h.hellos = append(h.hellos, sender)
		}
	case verb == "here":
		h.connect(link, h.find(sender), rest)
	case p == nil:
	case verb == "frame":
		p.define(number, rest)
	case verb == "stack":
		p.keepStack(int(number), rest)
	case verb == "change":
		h.change(p, number, rest)
	case verb == "told":
		p.told = true
	case verb == "traced":
		h.traced(p, word == "unsafe")
	}
}

func (h *Hooks) connect(link Link, p *hooked, version string) {
	if p == nil || p.calls == 0 {
		link.Tell("bye")
		return
	}
	h.disconnect(p)
	p.link, p.version, p.calls, h.links[link] = link, version[:min(len(version), 8)], 0, p
	h.order(p)
}

func (h *Hooks) disconnect(p *hooked) {
	delete(h.links, p.link)
	p.link, p.frames, p.tracing, p.orderedUntil = nil, nil, false, 0
}

// WantsLook reports whether a process that should be traced from its start is waiting to be seen.
func (h *Hooks) WantsLook(now time.Duration) bool { return len(h.hellos) > 0 && now < h.traceUntil }

// Looked follows each look at the tree.
func (h *Hooks) Looked(now time.Duration, member func(pid int) *tree.Process, changes *tree.Changes) {
	h.now = now
	defer h.watchUnhooked(changes)
	if len(h.processes)+len(h.hellos) == 0 {
		return
	}
	for _, process := range changes.Started {
		if p := h.find(process.PID); p != nil {
			h.forget(p) // it runs another program
		} else if process.Forked && h.find(process.Parent()) != nil {
			h.hellos = append(h.hellos, process.PID)
		}
	}
	for _, pid := range h.hellos {
		if process := member(pid); process != nil && h.find(pid) == nil {
			h.processes = append(h.processes, &hooked{Process: process})
			h.config.OnHook(process)
		}
	}
	h.hellos = h.hellos[:0]
	for _, process := range changes.Ended {
		if p := h.find(process.PID); p != nil && p.Process == process {
			h.forget(p)
		}
	}
	for _, p := range h.processes {
		h.watchGrowth(p)
		h.order(p)
	}
}

// forget keeps a link that may still have a last reading in it.
func (h *Hooks) forget(p *hooked) {
	h.processes = slices.DeleteFunc(h.processes, func(other *hooked) bool { return other == p })
	for link := range h.links {
		if link.Closed() {
			delete(h.links, link)
		}
	}
}

// order brings a process's session into line with what is wanted of it.
func (h *Hooks) order(p *hooked) {
	if p.link != nil && p.link.Closed() {
		h.disconnect(p)
	}
	asked := h.now < h.traceUntil
	switch wanted := asked || p.growth.due || p.stacks != nil; {
	case p.link == nil:
		if wanted {
			h.call(p, asked)
		}
	case asked && p.orderedUntil < h.traceUntil:
		p.orderedUntil = h.traceUntil
		p.trace(h.traceUntil-h.now, "asked")
	case p.growth.due && !p.tracing:
		p.trace(burstLength, "burst")
	case !p.tracing && p.stacks == nil:
		p.link.Tell("bye")
		h.disconnect(p)
		p.callAt = h.now + firstRetry
	}
}

// call sends the signal. That can cut short a system call, so one that nobody asked for waits for a good moment.
func (h *Hooks) call(p *hooked, asked bool) {
	if h.now < p.callAt || p.calls >= maxCalls || !asked && !p.growth.due && !p.Running && p.Threads == 1 {
		return
	}
	if asked || h.config.Undisturbed(p.Process) {
		p.callAt, p.calls = h.now+firstRetry<<p.calls, p.calls+1
		h.config.Call(p.PID)
	}
}

// NextPoll is when Poll is due. Looks alone would seldom catch a process awake that mostly sleeps.
func (h *Hooks) NextPoll() time.Duration {
	next := time.Duration(math.MaxInt64)
	for _, p := range h.processes {
		if waited := h.now - p.growth.dueAt; p.growth.due && p.link == nil && p.calls < maxCalls && waited < longestPolling {
			next = min(next, max(p.callAt, h.now+time.Duration(float64(h.config.PollGap)*(1+waited.Seconds()))))
		}
	}
	return next
}

// Poll calls the processes whose burst waits, if they are awake.
func (h *Hooks) Poll(now time.Duration) {
	h.now = now
	for _, p := range h.processes {
		if p.growth.due {
			h.order(p)
		}
	}
}

func (p *hooked) trace(length time.Duration, why string) {
	p.tracing, p.told, p.growth.due = true, false, false
	p.link.Tell("trace " + strconv.FormatFloat(length.Seconds(), 'f', 3, 64) + " " + why)
}

// ErrNoHook means that there is nothing to trace.
var ErrNoHook = errors.New("no Python process with the hook is running (it is not loaded under -I, -E or -S); " +
	"one that starts in this time will be traced")

// Trace asks every process, and those to come, to trace their allocations until a time. It follows a look.
func (h *Hooks) Trace(until time.Duration) error {
	h.traceUntil = max(h.traceUntil, until)
	for _, p := range h.processes {
		p.calls, p.callAt = min(p.calls, 1), 0
		h.order(p)
	}
	if len(h.processes) == 0 {
		return ErrNoHook
	}
	return nil
}

// Told reports whether every process has taken in the last request.
func (h *Hooks) Told() bool {
	return !slices.ContainsFunc(h.processes, func(p *hooked) bool { return p.orderedUntil < h.traceUntil || !p.told })
}
