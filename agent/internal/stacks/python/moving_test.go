package python

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/window"
)

var movingSamples = flag.Int("samples", 1000, "how many samples to take of each moving stack")

// maxTorn and each maxImpossible are the bounds that docs/python.md states, as shares of all samples.
const maxTorn = 0.10

type movingWorkload struct {
	name string
	// possible lists the stacks that can occur under it, the deepest last.
	possible      []string
	maxImpossible float64
}

var movingWorkloads = []movingWorkload{
	{"calls", []string{"", ";a", ";b", ";a;a1", ";b;b1"}, 0.01},
	{"generators", []string{"", ";numbers"}, 0.01},
	{"callbacks", []string{"", ";c", ";d", ";c;a1", ";d;b1"}, 0.15},
}

func TestMovingStacks(t *testing.T) {
	eachPython(t, func(t *testing.T, python rig.Interpreter) {
		for _, w := range movingWorkloads {
			t.Run(w.name, func(t *testing.T) {
				p := start(t, python.Path, "testdata/moves.py", w.name)
				p.number(t)
				eachMethod(t, func(t *testing.T, runtime stacks.Runtime) {
					reader := attach(t, runtime, p.pid)
					awaitStack(t, reader, p.pid, w.name+w.possible[len(w.possible)-1])
					checkShares(t, tally(t, reader, p.pid), w)
				})
			})
		}
	})
}

// tally returns the share of each stack.
func tally(t *testing.T, reader stacks.Reader, tid int) map[string]float64 {
	shares := map[string]float64{}
	var stack []*window.Frame
	for i := range *movingSamples {
		// If the target shares our core, samples without a pause would all be of one moment.
		if i%2 == 0 {
			_ = syscall.Nanosleep(&syscall.Timespec{Nsec: 1000}, nil)
		}
		var err error
		stack, err = reader.Stack(tid, stack[:0])
		key := functions(stack)
		if errors.Is(err, stacks.ErrTorn) {
			key = window.FrameTorn
		} else {
			must(t, err)
		}
		shares[key] += 1 / float64(*movingSamples)
	}
	return shares
}

func checkShares(t *testing.T, shares map[string]float64, w movingWorkload) {
	var impossible, falseRoots, innermost float64
	for stack, share := range shares {
		rest, rooted := strings.CutPrefix(stack, "<module>;"+w.name)
		switch {
		case stack == window.FrameTorn:
		case !rooted:
			falseRoots += share
		case !slices.Contains(w.possible, rest):
			impossible += share
		case strings.HasSuffix(rest, "1") || rest == ";numbers":
			innermost += share
		}
	}
	torn := shares[window.FrameTorn]
	t.Logf("impossible %.2f%%, false roots %.2f%%, torn %.2f%%, innermost function %.1f%%",
		100*impossible, 100*falseRoots, 100*torn, 100*innermost)
	if impossible+falseRoots > w.maxImpossible || torn > maxTorn {
		t.Errorf("too many bad stacks: %v", shares)
	}
}

func TestReusedAddressesShowNoStaleNames(t *testing.T) {
	eachPython(t, func(t *testing.T, python rig.Interpreter) {
		for _, mode := range []string{"churn", "rename"} {
			t.Run(mode, func(t *testing.T) {
				eachMethod(t, func(t *testing.T, runtime stacks.Runtime) {
					checkChurn(t, runtime, python, mode)
				})
			})
		}
	})
}

// Code that has run for long is mostly trusted, but a notebook's cells are replaced all the same.
func TestLongLivedCodeShowsNoStaleNames(t *testing.T) {
	eachPython(t, func(t *testing.T, python rig.Interpreter) {
		for _, mode := range []string{"cells", "churn"} {
			p := start(t, python.Path, "testdata/moves.py", mode)
			p.number(t)
			reader := attach(t, New("/proc"), p.pid)
			for range 6 {
				want := fmt.Sprintf("file%d.py", p.number(t))
				stale := uint32(0)
				for range 2*batchedSchedule.probation + 9 {
					if awaitStack(t, reader, p.pid, "wait")[1].File != want {
						stale++
					}
				}
				// A function has no such mark, and waits for its audit.
				if mode == "cells" && stale > 0 || stale >= batchedSchedule.audit {
					t.Errorf("%s: %d samples of %s had an earlier file", mode, stale, want)
				}
				p.proceed(t)
			}
		}
	})
}

func checkChurn(t *testing.T, runtime stacks.Runtime, python rig.Interpreter, mode string) {
	p := start(t, python.Path, "testdata/moves.py", mode)
	p.number(t)
	r := attach(t, runtime, p.pid).(*reader)
	const functionCount = 30
	addresses := map[uint64]bool{}
	for range functionCount {
		number := p.number(t)
		for range 1 + number%5 {
			got := *awaitStack(t, r, p.pid, "wait")[1]
			want := window.Frame{Function: fmt.Sprint("f", number), File: fmt.Sprintf("file%d.py", number), Line: 1 + number%2}
			if got.Function != want.Function || mode == "churn" && got != want {
				t.Fatalf("frame is %v, want %v", got, want)
			}
		}
		addresses[r.frames[1].code] = true
		p.proceed(t)
	}
	// The other cases reuse addresses in only some versions.
	if len(addresses) == functionCount && !python.FreeThreaded && mode == "churn" {
		t.Error("no address was reused, so nothing was tested")
	}
}
