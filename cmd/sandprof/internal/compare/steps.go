package compare

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sandprof/sandprof/cmd/sandprof/internal/compare/meter"
	"github.com/sandprof/sandprof/cmd/sandprof/internal/compare/tier"
)

// warmUp brings the runtime's files into the host's cache, and the workload's too if asked. It reports whether that ran.
func (c *contender) warmUp(ctx context.Context, workload bool) bool {
	err := c.withOne(func(in *tier.Instance) error {
		if c.tier.Opaque {
			_, err := c.live(ctx, in, nil)
			return err
		}
		_, err := in.Start(ctx)
		c.row.Emulated = c.row.Emulated || c.tier.External && c.family.Emulates()
		if err == nil && workload {
			_, err = c.work(ctx, in)
		}
		return err
	})
	c.retire(ctx, err)
	return workload && err == nil
}

// run times the workload, and then the file probe, in a fresh instance.
func (c *contender) run(ctx context.Context) {
	c.retire(ctx, c.withOne(func(in *tier.Instance) error {
		if c.tier.Opaque {
			return c.runAlone(ctx, in)
		}
		if _, err := in.Start(ctx); err != nil {
			return err
		}
		gauge, blind := c.meter(in)
		var before, after time.Duration
		if blind == nil {
			defer gauge.Close()
			before, blind = gauge.CPU()
		}
		wall, err := c.work(ctx, in)
		if err != nil {
			return err
		}
		if blind == nil {
			after, blind = gauge.CPU()
		}
		c.record(ctx, RunTime, wall.Seconds(), nil)
		c.record(ctx, CPU, (after - before).Seconds(), blind)
		if !c.gaveUp(FileIO) {
			wall, err = in.ProbeFiles(ctx)
			c.record(ctx, FileIO, wall.Seconds(), err)
		}
		return nil
	}))
}

func (c *contender) work(ctx context.Context, in *tier.Instance) (time.Duration, error) {
	defer c.family.Tend()()
	return in.Run(ctx, c.config.Timeout, c.config.ExitCode)
}

func (c *contender) meter(instances ...*tier.Instance) (*meter.Meter, error) {
	target := meter.Target{External: c.tier.External, Named: c.tier.Named}
	for _, in := range instances {
		target.IDs = append(target.IDs, in.ID)
	}
	return c.family.Open(target)
}

// wave starts instances at once, and reads their memory while they are all idle.
func (c *contender) wave(ctx context.Context) {
	if c.tier.Opaque {
		c.weighAlone(ctx)
		return
	} else if c.gaveUp(ColdStart) {
		return
	}
	err := c.with(c.config.Concurrency, func(instances []*tier.Instance) error {
		times := make([]time.Duration, len(instances))
		err := together(instances, func(i int, in *tier.Instance) (err error) {
			times[i], err = in.Start(ctx)
			return err
		})
		if err != nil {
			return err
		}
		for _, took := range times {
			c.record(ctx, ColdStart, took.Seconds(), nil)
		}
		if !c.gaveUp(Memory) {
			c.weigh(ctx, instances)
		}
		return nil
	})
	if err != nil {
		c.note(ctx, fmt.Errorf("with %d at a time, %w", c.config.Concurrency, err), ColdStart, Memory)
	}
}

func (c *contender) weigh(ctx context.Context, instances []*tier.Instance) {
	var parts meter.Memory
	gauge, err := c.meter(instances...)
	if err == nil {
		defer gauge.Close()
		parts, err = gauge.Memory()
	}
	c.recordMemory(ctx, parts, err)
}

func (c *contender) recordMemory(ctx context.Context, parts meter.Memory, err error) {
	var total int64
	for _, size := range parts {
		total += size
	}
	c.record(ctx, Memory, float64(total), err)
	c.row.MemoryParts = parts
}

func (c *contender) checkpoint(ctx context.Context) {
	if c.gaveUp(Checkpoint) {
		return
	}
	var cycle tier.Cycle
	err := c.withOne(func(in *tier.Instance) (err error) {
		cycle, err = in.Cycle(ctx, tier.Midway{At: c.config.CheckpointAt, Limit: c.config.Timeout, Want: c.config.ExitCode})
		return err
	})
	// A checkpoint that cannot be restored is worth nothing.
	c.record(ctx, Checkpoint, cycle.Save.Seconds(), err)
	c.record(ctx, Restore, cycle.Restore.Seconds(), err)
	c.record(ctx, Image, float64(cycle.Bytes), err)
}

// live runs the workload in a tier that has no shell, and calls meanwhile, if given, with the launcher's pid.
func (c *contender) live(ctx context.Context, in *tier.Instance, meanwhile func(pid int)) (tier.Life, error) {
	pid, err := in.StartAlone()
	if err != nil {
		return tier.Life{}, err
	}
	defer c.family.Tend()()
	if meanwhile != nil {
		meanwhile(pid)
	}
	return in.AwaitAlone(ctx, c.config.Timeout, c.config.ExitCode)
}

func (c *contender) runAlone(ctx context.Context, in *tier.Instance) error {
	life, err := c.live(ctx, in, nil)
	if err != nil {
		return err
	}
	var silent error
	if life.FirstOutput == 0 {
		silent = errors.New("the command prints nothing by which its start could be timed")
	}
	c.record(ctx, RunTime, life.Wall.Seconds(), nil)
	c.record(ctx, CPU, life.CPU.Seconds(), nil)
	c.record(ctx, ColdStart, life.FirstOutput.Seconds(), silent)
	c.note(ctx, errors.New("the file probe needs a shell"), FileIO)
	return nil
}

// weighAlone reads a WebAssembly runtime's own memory, half-way through a run that is not timed.
func (c *contender) weighAlone(ctx context.Context) {
	if c.gaveUp(Memory) || len(c.samples[Memory]) >= c.config.Repeats {
		return
	}
	var parts meter.Memory
	var unseen error
	err := c.withOne(func(in *tier.Instance) error {
		_, err := c.live(ctx, in, func(pid int) {
			select {
			case <-time.After(time.Duration(summarize(c.samples[RunTime]).P50 / 2 * float64(time.Second))):
				parts, unseen = meter.Runtime(pid)
			case <-ctx.Done():
				unseen = ctx.Err()
			}
		})
		return err
	})
	c.recordMemory(ctx, parts, cmp.Or(err, unseen))
}
