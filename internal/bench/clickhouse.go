package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"time"

	"github.com/sandprof/sandprof/internal/load"
)

const (
	usualLife                         = 17 * time.Minute
	smallFleet, largeFleet, burstSize = 1_000, 10_000, 5_000
	// These are as one OpenTelemetry Collector's for each of a few nodes.
	batchSize, batchSenders = 128, 4
)

// The figures of a fleet in ClickHouse. Only the small one has those after roll-up.
const (
	storeRate = iota
	storeSeconds
	storeCollectorCPU
	storeServersCPU
	storeRewrites
	storeFirstGraph
	storeGraph
	storePage
	storeBytes
	storeCollectorMemory
	storeServersMemory
	storeRolledGraph
	storeRolledBytes
	storeFigures
)

func clickHouseRows() (all []row) {
	small := &trial{name: "1,000 sandboxes in ClickHouse", run: func(b *bench) ([]float64, error) { return b.storedFleet(smallFleet, true) }}
	large := &trial{name: "10,000 sandboxes in ClickHouse", run: func(b *bench) ([]float64, error) { return b.storedFleet(largeFleet, false) }}
	burst := &trial{name: "a burst into ClickHouse", run: (*bench).burst}
	for _, m := range []struct {
		name, what, unit string
		index            int
		// limit, unless it is 0, holds for the large fleet. With growth, it may be no more than ten times the small one's.
		limit  float64
		growth bool
	}{
		{"ingest", "ingest", " windows a second", storeRate, 2000, false},
		{"time", "time until all is stored", " s", storeSeconds, 0, true},
		{"cpu", "the collector's CPU", " µs a window", storeCollectorCPU, 0, false},
		{"servers-cpu", "the servers' CPU", " µs a window", storeServersCPU, 0, false},
		{"rewrites", "bytes merged for each one inserted", "", storeRewrites, 0, false},
		{"first-graph", "the job's flame graph, the first time", " ms", storeFirstGraph, 2000, true},
		{"graph", "the job's flame graph again", " ms", storeGraph, 2000, true},
		{"page", "the job's fleet page", " ms", storePage, 0, true},
		{"bytes", "stored", " KB a sandbox-hour", storeBytes, 0, false},
		{"memory", "the collector's memory, peak", " MiB", storeCollectorMemory, 0, true},
		{"servers-memory", "the servers' memory, peak", " MiB", storeServersMemory, 0, true},
	} {
		name := "fleet-store-" + m.name
		all = append(all,
			row{name: name + "-1k", what: "in ClickHouse, " + m.what + ": 1,000 sandboxes", unit: m.unit, untargeted: true, ours: figure{trial: small, index: m.index}},
			row{
				name: name + "-10k", what: "the same: 10,000", unit: m.unit, ours: figure{trial: large, index: m.index},
				limit: m.limit, atLeast: m.index == storeRate, untargeted: m.limit == 0,
			})
		if m.growth {
			all = append(all, row{name: name + "-growth", what: "the same: growth", unit: "x", limit: largeFleet / smallFleet, ours: figure{trial: large, over: small, index: m.index}})
		}
	}
	return append(all,
		row{name: "fleet-store-rolled-graph-1k", what: "1,000 sandboxes, rolled up: the job's flame graph", unit: " ms", untargeted: true, ours: figure{trial: small, index: storeRolledGraph}},
		row{name: "fleet-store-rolled-bytes-1k", what: "the same: stored", unit: " KB a sandbox-hour", untargeted: true, ours: figure{trial: small, index: storeRolledBytes}},
		row{name: "fleet-store-burst", what: "a burst of 5,000 new sandboxes: lost", limit: 0, ours: figure{trial: burst}},
		row{name: "fleet-store-burst-time", what: "the same: time until all is stored", unit: " s", untargeted: true, ours: figure{trial: burst, index: 1}},
	)
}

// usualFleet is a twentieth of the size in quick mode.
func (b *bench) usualFleet(sandboxes int) load.Fleet {
	const sandboxesPerTask = 16
	if b.quick {
		sandboxes /= 20
	}
	return load.Fleet{
		Job: "bench", Seed: 1, Sandboxes: sandboxes, Tasks: max(sandboxes/sandboxesPerTask, 1), Ramp: b.life,
		Life: b.life, Spread: load.UsualSpread, Busy: 1.0 / busyShare, OwnCode: load.UsualOwnCode,
	}
}

// storedFleet sends a job's whole life to empty shards, and then asks about it.
func (b *bench) storedFleet(sandboxes int, rollUp bool) ([]float64, error) {
	g, err := b.generator(b.usualFleet(sandboxes))
	if err != nil {
		return nil, err
	}
	return b.withCluster(func(k cluster) ([]float64, error) {
		figures := make([]float64, storeFigures)
		var sent load.Totals
		err := k.collect(nil, func(c collecting) (err error) {
			if sent, err = k.ingest(c, g, figures); err != nil {
				return err
			}
			var failures [7]error
			figures[storeRewrites], failures[5] = k.rewrites()
			figures[storeFirstGraph], failures[6] = milliseconds(func() error { return c.drawJob(sent) })
			figures[storeGraph], failures[0] = medianMilliseconds(func() error { return c.drawJob(sent) })
			figures[storePage], failures[1] = medianMilliseconds(func() error { return c.surveyJob(sent) })
			figures[storeBytes], failures[2] = k.kilobytesAnHour(sent)
			figures[storeCollectorMemory], failures[3] = c.peakMebibytes()
			figures[storeServersMemory], failures[4] = k.sumOverServers(peakMebibytesOf)
			return errors.Join(failures[:]...)
		})
		if err != nil || !rollUp {
			return figures, err
		}
		return figures, k.collect([]string{"--detail", "1s"}, func(c collecting) error {
			if err := k.awaitRollUp(c, sent); err != nil {
				return err
			}
			var graphErr, bytesErr error
			figures[storeRolledGraph], graphErr = medianMilliseconds(func() error { return c.drawJob(sent) })
			figures[storeRolledBytes], bytesErr = k.kilobytesAnHour(sent)
			return errors.Join(graphErr, bytesErr)
		})
	})
}

// ingest is timed until the windows are in ClickHouse. CPU is counted on until they are in the fleet's sums too.
func (k cluster) ingest(c collecting, g *load.Generator, figures []float64) (load.Totals, error) {
	collectorBefore, collectorErr := cpuSecondsOf(c.Pid())
	serversBefore, serversErr := k.sumOverServers(cpuSecondsOf)
	start := time.Now()
	sent, err := c.backfill(k.bench, g, batchSize, batchSenders, math.MaxInt)
	if err = cmp.Or(err, collectorErr, serversErr); err != nil {
		return sent, err
	}
	stored, err := k.flushedWindows(c, sent.Windows)
	figures[storeSeconds] = time.Since(start).Seconds()
	figures[storeRate] = float64(sent.Windows) / figures[storeSeconds]
	if err != nil || stored != sent.Windows {
		return sent, cmp.Or(err, fmt.Errorf("ClickHouse has %d of %d windows", stored, sent.Windows))
	}
	err = k.await("the fleet's sums", func() (bool, error) {
		got, err := c.overview("")
		return got.Pending.Figures == 0 && got.Totals.Sandboxes == int(sent.Sandboxes), err
	})
	collectorAfter, collectorErr := cpuSecondsOf(c.Pid())
	serversAfter, serversErr := k.sumOverServers(cpuSecondsOf)
	figures[storeCollectorCPU] = (collectorAfter - collectorBefore) * 1e6 / float64(sent.Windows)
	figures[storeServersCPU] = (serversAfter - serversBefore) * 1e6 / float64(sent.Windows)
	fmt.Fprintf(os.Stderr, "%d windows of %d bytes on average, and %.0f sandbox-hours, were stored in %.1f s, and summed in %.1f s\n",
		sent.Windows, sent.Bytes/sent.Windows, sent.WallSeconds/3600, figures[storeSeconds], time.Since(start).Seconds())
	return sent, errors.Join(err, collectorErr, serversErr)
}

// burst sends the first window of each new sandbox at once, as its agent would. Lost are those that ClickHouse or the collector's list lacks.
func (b *bench) burst() ([]float64, error) {
	const connections = 256
	fleet := b.usualFleet(burstSize)
	// No sandbox's second window ends before another's first.
	fleet.Ramp, fleet.Life = time.Second, usualLife
	g, err := b.generator(fleet)
	if err != nil {
		return nil, err
	}
	return b.withCluster(func(k cluster) (figures []float64, err error) {
		err = k.collect(nil, func(c collecting) error {
			start := time.Now()
			if sent, err := c.backfill(b, g, 1, connections, fleet.Sandboxes); err != nil || sent.Sandboxes != int64(fleet.Sandboxes) {
				return cmp.Or(err, fmt.Errorf("only %d sandboxes were sent", sent.Sandboxes))
			}
			stored, err := k.flushedWindows(c, int64(fleet.Sandboxes))
			took := time.Since(start)
			listed, listErr := c.countSandboxes()
			figures = []float64{float64(fleet.Sandboxes - min(int(stored), listed)), took.Seconds()}
			return errors.Join(err, listErr)
		})
		return figures, err
	})
}

func medianMilliseconds(ask func() error) (float64, error) {
	var times []float64
	for range 3 {
		took, err := milliseconds(ask)
		if err != nil {
			return 0, err
		}
		times = append(times, took)
	}
	return median(times), nil
}

func milliseconds(ask func() error) (float64, error) {
	start := time.Now()
	err := ask()
	return time.Since(start).Seconds() * 1000, err
}
