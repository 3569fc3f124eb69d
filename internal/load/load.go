// Package load replays recorded windows as a fleet of made-up sandboxes, and sends them to a collector. docs/load.md describes it.
//
// Encoding a window takes milliseconds, so a pool of variants of the recorded ones is compressed beforehand. A window is then
// joined from a variant, its task's names, and its own place in its stream.
package load

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/sandprof/sandprof/window"
)

// MostTasks bounds Fleet.Tasks, and with it the memory for their names.
const MostTasks = 100_000

// What a Fleet usually has. This spread puts nine lifetimes of ten between 0.44 and 2.3 times the median.
const (
	UsualSpread  = 0.5
	UsualOwnCode = 0.25
)

// Fleet describes the sandboxes. With the same windows and start, the same Fleet gives the same bytes.
type Fleet struct {
	// Job is a label of every sandbox, and begins its id.
	Job  string
	Seed uint64
	// Sandboxes start at an even pace, over Ramp. Each works on one of the Tasks.
	Sandboxes, Tasks int
	Ramp             time.Duration
	// Life is the median lifetime. Spread is the standard deviation of its logarithm.
	Life   time.Duration
	Spread float64
	// Busy is the share of the time that is in busy windows, and OwnCode the share of their stacks that end in the task's own functions.
	Busy, OwnCode float64
}

// Bounds end a run early. Both are required.
type Bounds struct {
	Windows int
	Time    time.Duration
}

// Totals sum some windows.
type Totals struct {
	Windows int64
	// Sandboxes counts first windows, and Ended last ones.
	Sandboxes, Ended int64
	Bytes            int64
	// CPU is the workloads', without their agents'.
	CPU, AgentCPU time.Duration
	// WallSeconds is a float because a large fleet's would overflow a Duration.
	WallSeconds float64
}

func (t *Totals) add(other Totals) {
	t.Windows += other.Windows
	t.Sandboxes += other.Sandboxes
	t.Ended += other.Ended
	t.Bytes += other.Bytes
	t.CPU += other.CPU
	t.AgentCPU += other.AgentCPU
	t.WallSeconds += other.WallSeconds
}

// Result is what a run did. A window that is sent again counts once.
type Result struct {
	Sent, Acknowledged Totals
	Requests, Retries  int64
	Elapsed            time.Duration
	// Behind is, in real time, the longest from a window's end to its acknowledgement.
	Behind time.Duration
	// StoppedBy is empty if every sandbox lived to its end.
	StoppedBy Stop
}

// Stop is why a run ended early.
type Stop string

// The reasons to stop.
const (
	StopWindows   Stop = "max-windows"
	StopTime      Stop = "max-time"
	StopInterrupt Stop = "interrupt"
	StopFailure   Stop = "failure"
)

// Generator holds a fleet that is ready to be sent.
type Generator struct {
	fleet Fleet
	// like is the recorded sandbox, whose tier and size the made-up ones take.
	like  window.Sandbox
	pool  *pool
	names *taskNames
}

// New makes the variants of some recorded windows, which takes up to a few seconds.
func New(recorded []*window.Window, fleet Fleet) (*Generator, error) {
	if fleet.Sandboxes < 1 || fleet.Tasks < 1 || fleet.Tasks > MostTasks || fleet.Life <= 0 {
		return nil, errors.New("a fleet needs sandboxes, tasks and a lifetime")
	}
	busy, idle, err := chooseSpecimens(recorded)
	if err != nil {
		return nil, err
	}
	pool, err := newPool(busy, idle, fleet)
	if err != nil {
		return nil, err
	}
	return &Generator{fleet, busy[0].Sandbox, pool, newTaskNames(fleet)}, nil
}

// grace is how long a request that is under way may go on once a run is stopped, so that its fate is known.
const grace = 5 * time.Second

// Run sends the fleet. The result holds what was done even if there is an error.
func (g *Generator) Run(ctx context.Context, how Delivery, bounds Bounds) (Result, error) {
	began := time.Now()
	timed, cancel := context.WithTimeout(ctx, bounds.Time)
	defer cancel()
	running, fail := context.WithCancel(timed)
	defer fail()
	requests, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	context.AfterFunc(running, func() { time.AfterFunc(grace, abandon) })

	senders, err := newSenders(g, how)
	if err != nil {
		return Result{}, err
	}
	var all sync.WaitGroup
	var first sync.Once
	for _, s := range senders {
		all.Go(func() {
			if failure := s.run(running, requests); failure != nil {
				first.Do(func() { err = failure })
				fail()
			}
		})
	}
	start := window.InstantOf(began)
	if how.Backfill {
		start = start.Add(-g.span())
	}
	capped := deal(running, g.schedule(start), senders, bounds.Windows)
	all.Wait()

	result := Result{Elapsed: time.Since(began)}
	for _, s := range senders {
		result.Sent.add(s.done.Sent)
		result.Acknowledged.add(s.done.Acknowledged)
		result.Requests += s.done.Requests
		result.Retries += s.done.Retries
		result.Behind = max(result.Behind, s.done.Behind)
	}
	switch {
	case err != nil:
		result.StoppedBy = StopFailure
	case result.Acknowledged.Ended == int64(g.fleet.Sandboxes):
	case capped && result.Acknowledged.Windows == int64(bounds.Windows):
		result.StoppedBy = StopWindows
	case ctx.Err() != nil:
		result.StoppedBy = StopInterrupt
	default:
		result.StoppedBy = StopTime
	}
	return result, err
}

// deal hands out each window once it has ended, and reports whether most was reached. A sandbox keeps to one sender, so its windows stay in order.
func deal(ctx context.Context, plan *schedule, senders []*sender, most int) (capped bool) {
	defer func() {
		for _, s := range senders {
			close(s.queue)
		}
	}()
	for range most {
		next, more := plan.next()
		if !more || !sleep(ctx, time.Until(next.end().Time())) {
			return false
		}
		select {
		case senders[next.sandbox.number%len(senders)].queue <- next:
		case <-ctx.Done():
			return false
		}
	}
	return true
}

// sleep reports whether ctx is still alive afterwards.
func sleep(ctx context.Context, length time.Duration) bool {
	if length > 0 {
		select {
		case <-time.After(length):
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}
