package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sandprof/sandprof/agent/mark"
	"github.com/sandprof/sandprof/internal/rig"
)

// The figures of a trial of marks.
const (
	markCost = iota
	markedPeakMemory
	markedGrowth
	markedCPU
)

// markingVariable makes this program the workload that marks from Go, for so long.
const markingVariable = "BENCH_MARK_FOR"

// markFromGo does what marks.py does.
func markFromGo(length time.Duration) {
	const gap = 2 * time.Millisecond
	mark.Event(mark.Ready, "")
	fmt.Println("ready")
	var spent time.Duration
	start, calls := time.Now(), int(length/gap)
	for i := range calls {
		name := fmt.Sprint("tool ", i%2*i)
		before := time.Now()
		_, call := mark.Begin(context.Background(), mark.Tool, name)
		call.End()
		spent += time.Since(before)
		time.Sleep(time.Until(start.Add(time.Duration(i+1) * gap)))
	}
	mark.Flush()
	fmt.Println(2*calls, float64(spent.Microseconds())/float64(2*calls))
}

// marksTrial runs a workload that makes 1,000 marks a second from one language's helper.
func marksTrial(language string, length time.Duration) *trial {
	return &trial{name: "marks from " + language, run: func(b *bench) ([]float64, error) {
		return b.inSandbox(rig.Native, func(s *rig.Sandbox) ([]float64, error) {
			argv, err := b.markingCommand(s, language, b.scaled(length))
			if err != nil {
				return nil, err
			}
			return whileRunning(s, append(agentWrapper(adaptive), argv...), func(p *rig.Process) ([]float64, error) { return b.followMarks(s, p) })
		})
	}}
}

func (b *bench) markingCommand(s *rig.Sandbox, language string, length time.Duration) ([]string, error) {
	root, err := rig.Root()
	if err != nil {
		return nil, err
	}
	seconds, here := fmt.Sprint(length.Seconds()), filepath.Join(root, "internal/bench")
	switch language {
	case "Python":
		s.Env = []string{"PYTHONPATH=" + filepath.Join(root, "agent/mark/python"), "PYTHONDONTWRITEBYTECODE=1"}
		return []string{b.python, filepath.Join(here, "marks.py"), seconds}, nil
	case "Node":
		return []string{"node", filepath.Join(here, "marks.cjs"), seconds}, nil
	}
	s.Env = []string{markingVariable + "=" + length.String()}
	self, err := os.Executable()
	return []string{self}, err
}

func (b *bench) followMarks(s *rig.Sandbox, p *rig.Process) ([]float64, error) {
	if err := p.UntilPrinted("ready"); err != nil {
		return nil, err
	}
	readings, err := b.followMemory(p)
	if err != nil {
		return nil, err
	}
	var marks int64
	var microseconds float64
	if _, err := fmt.Sscan(strings.TrimPrefix(p.Result().Stdout, "ready"), &marks, &microseconds); err != nil {
		return nil, fmt.Errorf("%w: %s", err, p.Result().Stderr)
	}
	got, _, err := reportOn(s)
	if err != nil {
		return nil, err
	}
	for _, tool := range got.Tools {
		marks -= 2 * tool.Calls
	}
	if marks != 0 || got.Marks.Refused+got.Marks.Dropped != 0 {
		return nil, errors.New("not every mark was absorbed")
	}
	third := len(readings) / 3
	return []float64{
		markCost:         microseconds,
		markedPeakMemory: slices.Max(readings),
		markedGrowth:     median(readings[2*third:]) - median(readings[third:2*third]),
		markedCPU:        100 * got.CPU.AgentSeconds / got.WallSeconds,
	}, nil
}
