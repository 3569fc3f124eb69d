package main

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/sandprof/sandprof/internal/rawsys"
	"github.com/sandprof/sandprof/internal/rig"
)

//go:embed work.py
var workScript []byte

// workload holds work.py's arguments.
type workload struct {
	mode  string
	depth int
}

// Austin now and then fails to attach, and writes no stacks.
const peerAttempts = 3

var errPeerFailed = errors.New("the peer failed")

// cpuTrial measures, in percent of a core, all that is started but the workload itself.
func cpuTrial(place rig.Place, p profiler, w workload, warmUp, span time.Duration) *trial {
	name := fmt.Sprintf("%s, %s at depth %d, %s", place, w.mode, w.depth, p.name)
	if p.rate != adaptive {
		name += fmt.Sprintf(" at %d Hz", p.rate)
	}
	return &trial{name: name, run: func(b *bench) ([]float64, error) {
		for attempt := 1; ; attempt++ {
			figures, err := b.inSandbox(place, func(s *rig.Sandbox) ([]float64, error) {
				return b.overhead(s, p, w, b.scaled(warmUp), b.scaled(span))
			})
			if !errors.Is(err, errPeerFailed) || attempt == peerAttempts {
				return figures, err
			}
		}
	}}
}

func (b *bench) overhead(s *rig.Sandbox, p profiler, w workload, warmUp, span time.Duration) ([]float64, error) {
	wrapper, err := p.wrapper(s)
	if err != nil {
		return nil, err
	}
	if err := os.WriteFile(filepath.Join(s.Dir, "work.py"), workScript, 0o644); err != nil {
		return nil, err
	}
	const margin = 500 * time.Millisecond
	lifetime := fmt.Sprint((warmUp + span + margin).Seconds())
	argv := slices.Concat(wrapper, []string{b.python, "work.py", w.mode, strconv.Itoa(w.depth), lifetime})
	return whileRunning(s, argv, func(process *rig.Process) ([]float64, error) {
		if err := process.UntilPrinted("ready"); err != nil {
			return nil, err
		}
		if err := b.sleep(warmUp); err != nil {
			return nil, err
		}
		shares, err := b.coreShares(rig.Tree(process.Pid()), span)
		if err != nil {
			return nil, err
		}
		if err := leaveOutWorkload(shares, s.Place, w, process.Stdout.String()); err != nil {
			return nil, err
		}
		percent := 0.0
		for _, share := range shares {
			percent += 100 * share
		}
		if w.mode == "busy" {
			err = cmp.Or(process.UntilEnded(), p.verify(s))
		}
		return []float64{percent}, err
	})
}

func leaveOutWorkload(shares map[int]float64, place rig.Place, w workload, printed string) error {
	var pid int
	switch {
	case place == rig.Native:
		_, announcement, _ := strings.Cut(printed, "ready")
		if _, err := fmt.Sscan(announcement, &pid); err != nil {
			return fmt.Errorf("read the workload's pid: %w", err)
		}
	case w.mode == "busy":
		// gVisor runs the instructions of each guest process in a host process of its own, a stub.
		for _, stub := range stubs(shares) {
			if shares[stub] > shares[pid] {
				pid = stub
			}
		}
		if shares[pid] < 0.25 {
			return errors.New("no stub is busy enough to be the workload's")
		}
	}
	delete(shares, pid)
	return nil
}

// stubs returns the descendants of the Sentry.
func stubs(shares map[int]float64) (found []int) {
	for pid := range shares {
		process, err := procfs.NewProc(pid)
		if err != nil {
			continue
		}
		if argv, _ := process.CmdLine(); slices.Index(argv, "runsc-sandbox") == 0 {
			found = append(found, rig.Tree(pid)[1:]...)
		}
	}
	return found
}

// coreShares returns the share of a core that each process uses over the next span.
func (b *bench) coreShares(pids []int, span time.Duration) (map[int]float64, error) {
	start := time.Now()
	before, err := cpuTimes(pids)
	if err != nil {
		return nil, err
	}
	if err := b.sleep(span); err != nil {
		return nil, err
	}
	wall := time.Since(start)
	after, err := cpuTimes(pids)
	if err != nil {
		return nil, err
	}
	shares := map[int]float64{}
	for i, pid := range pids {
		shares[pid] = float64(after[i]-before[i]) / float64(wall)
	}
	return shares, nil
}

// cpuTimes reads each process's CPU clock, which counts in nanoseconds for all its threads, dead ones too.
func cpuTimes(pids []int) ([]time.Duration, error) {
	var times []time.Duration
	for _, pid := range pids {
		used, err := rawsys.ProcessCPU(pid)
		if err != nil {
			return nil, fmt.Errorf("process %d ended while it was measured: %w", pid, err)
		}
		times = append(times, used)
	}
	return times, nil
}
