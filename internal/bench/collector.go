package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/sandprof/sandprof/internal/load"
	"github.com/sandprof/sandprof/internal/rig"
)

const fleetSize, busyShare, senders = 2400, 5, 32

// The figures of the fleet's trial.
const (
	fleetCores = iota
	fleetMemory
	fleetPeakRate
)

func collectorRows() []row {
	fleet, hour := &trial{name: "fleet", run: (*bench).fleet}, &trial{name: "an hour", run: (*bench).hour}
	return append([]row{
		{name: "collect-cpu", what: "collector, 2,400 sandboxes: CPU", unit: " of a core", limit: 0.25, ours: figure{trial: fleet, index: fleetCores}},
		{name: "collect-memory", what: "the same: resident memory, peak", unit: " MiB", limit: 256, ours: figure{trial: fleet, index: fleetMemory}},
		{name: "collect-peak", what: "the same: peak ingest", unit: " windows a second", limit: 1000, atLeast: true, ours: figure{trial: fleet, index: fleetPeakRate}},
		{name: "collect-graph", what: "one sandbox's busy hour as a flame graph", unit: " ms", limit: 200, ours: figure{trial: hour}},
		{name: "collect-report", what: "the same as a report", unit: " ms", limit: 200, ours: figure{trial: hour, index: 1}},
		{name: "collect-probes", what: "probing, for each sandbox", unit: ofACore, limit: 0.01, ours: figure{trial: &trial{name: "probes", run: (*bench).probes}}},
	}, append(dayRows(), pageRows()...)...)
}

// fleetOf returns so long a time of a fleet's requests, in order. Each sandbox is at a point of its own in its windows, and in its blocks of 32.
func fleetOf(s *specimens, name string, length time.Duration) (all []request, err error) {
	for i := range fleetSize {
		busy, period := i%busyShare == 0, time.Minute
		if busy {
			period = oneWindow
		}
		own, err := s.stream(fmt.Sprint(name, i), busy, i/busyShare%32, int(length/period))
		if err != nil {
			return nil, err
		}
		for k := range own {
			own[k].at += period * time.Duration(i) / fleetSize
		}
		all = append(all, own...)
	}
	slices.SortFunc(all, func(a, b request) int { return cmp.Compare(a.at, b.at) })
	return all, nil
}

// fleet measures a minute in real time, and then a burst. In steady state every window is also rolled up once, so the
// cost of that is measured on whole blocks and added for each window of the minute.
func (b *bench) fleet() ([]float64, error) {
	s, err := b.record()
	if err != nil {
		return nil, err
	}
	if b.kept == nil {
		for i, name := range []string{"steady", "burst"} {
			requests, err := fleetOf(s, name, time.Duration(1+i)*time.Minute)
			if b.kept = append(b.kept, requests); err != nil {
				return nil, err
			}
		}
	}
	steady, burst := b.kept[0], b.kept[1]
	rollUp, err := b.rollUpCost(s)
	if err != nil {
		return nil, err
	}
	return b.withCollector(nil, func(c collecting) ([]float64, error) {
		before, _ := c.metric("process_cpu_seconds_total") // the next would fail too
		start := time.Now()
		err := c.send(b, steady, senders, true)
		after, metricErr := c.metric("process_cpu_seconds_total")
		cores := (after - before + rollUp*float64(len(steady))) / time.Since(start).Seconds()
		start = time.Now()
		err = errors.Join(err, metricErr, c.send(b, burst, senders, false))
		rate := float64(len(burst)) / time.Since(start).Seconds()
		stored, metricErr := c.metric(`sandprof_windows_total{outcome="stored"}`)
		if metricErr == nil && int(stored) != len(steady)+len(burst) {
			metricErr = fmt.Errorf("%v of %d windows were stored", stored, len(steady)+len(burst))
		}
		memory, memoryErr := c.peakMebibytes()
		return []float64{fleetCores: cores, fleetMemory: memory, fleetPeakRate: rate}, errors.Join(err, metricErr, memoryErr)
	})
}

// rollUpCost is the CPU that rolling up takes for each window of the fleet's mix.
func (b *bench) rollUpCost(s *specimens) (float64, error) {
	const streams, detail = 30, 5 * time.Second
	var requests []request
	for i := range streams {
		// Busy sandboxes send three windows of five.
		own, err := s.stream(fmt.Sprint("old", i), i%5 < 3, 0, 32)
		if requests = append(requests, own...); err != nil {
			return 0, err
		}
	}
	figures, err := b.withCollector([]string{"--detail", detail.String()}, func(c collecting) ([]float64, error) {
		start := time.Now()
		if err := c.send(b, requests, 4, false); err != nil || time.Since(start) > detail {
			return nil, cmp.Or(err, errors.New("roll-ups began before all was sent"))
		}
		before, _ := c.metric("process_cpu_seconds_total") // the next would fail too
		err := c.Until("all is rolled up", func() bool {
			time.Sleep(time.Second)
			rolled, _ := c.metric(`sandprof_store_removed_total{reason="rolled_up"}`)
			return int(rolled) == len(requests)
		})
		after, metricErr := c.metric("process_cpu_seconds_total")
		return []float64{(after - before) / float64(len(requests))}, errors.Join(err, metricErr)
	})
	if err != nil {
		return 0, err
	}
	return figures[0], nil
}

// hour times the commands, from their start to their end, on 360 windows that are not rolled up.
func (b *bench) hour() ([]float64, error) {
	// It outlives the hour, since a sandbox that has ended is given a full pass at once.
	g, err := b.generator(load.Fleet{Job: "hour", Sandboxes: 1, Tasks: 1, Life: 2 * time.Hour, Busy: 1})
	if err != nil {
		return nil, err
	}
	return b.withCollector(nil, func(c collecting) (figures []float64, err error) {
		sent, err := c.backfill(b, g, 1, 1, int(time.Hour/oneWindow))
		for _, view := range []string{"flamegraph", "report"} {
			var times []float64
			for i := 0; i < 9 && err == nil; i++ {
				start := time.Now()
				_, err = exec.Command(filepath.Join(b.bin, "sandprof"), view, "--token", fleetToken, "--sandbox", "hour", c.url).Output()
				times = append(times, time.Since(start).Seconds()*1000)
			}
			if err == nil {
				figures = append(figures, median(times))
			}
		}
		// The test suite's windows differ from one recording to the next.
		fmt.Fprintf(os.Stderr, "%d busy windows are replayed as %d, of %d bytes on average\n", len(recorded.busy), sent.Windows, sent.Bytes/max(sent.Windows, 1))
		return figures, err
	})
}

// probes compares a collector that probes this process's sandboxes with one that probes none of them. Storing their windows is included.
func (b *bench) probes() (figures []float64, err error) {
	const sandboxes, youth, span = 60, 35 * time.Second, time.Minute
	for i := 0; i < sandboxes && err == nil; i++ {
		s := &rig.Sandbox{Place: rig.Runc, Dir: b.bin}
		if i%4 == 0 {
			s.Place = rig.Runsc
		}
		argv := []string{"sleep", "999"}
		if i%busyShare == 0 {
			// Enough to count as busy, and little enough for two cores.
			argv = []string{b.python, "-c", "import time\nwhile True:\n  sum(range(3 * 10**6)); time.sleep(1)"}
		}
		var p *rig.Process
		if p, err = s.Launch(argv...); err == nil {
			defer func() { err = errors.Join(err, p.Close()) }()
		}
	}
	if err != nil {
		return nil, err
	}
	return b.withCollector([]string{"--probe", strconv.Itoa(os.Getpid())}, func(probing collecting) ([]float64, error) {
		return b.withCollector(nil, func(plain collecting) ([]float64, error) {
			err := b.sleep(youth)
			shares, sharesErr := b.coreShares([]int{probing.Pid(), plain.Pid()}, span)
			share, err := (shares[probing.Pid()]-shares[plain.Pid()])/sandboxes*100, errors.Join(err, sharesErr)
			if found, _ := probing.metric(`sandprof_sandboxes{group="",provider="",tier="container"}`); found != sandboxes*3/4 {
				err = errors.Join(err, fmt.Errorf("%v containers were found", found))
			}
			return []float64{share}, err
		})
	})
}
