package compare

import (
	"context"
	"errors"
	"sync"

	"github.com/sandprof/sandprof/cmd/sandprof/internal/compare/meter"
	"github.com/sandprof/sandprof/cmd/sandprof/internal/compare/tier"
)

// contender keeps the books of one tier. Its row has no status while it is still in the running.
type contender struct {
	config *Config
	family *meter.Family
	opener func() (*tier.Tier, error)
	tier   *tier.Tier

	row     Row
	samples map[Metric][]float64
	// litter is what could not be cleaned up.
	litter error
}

func newContender(name string, config *Config, family *meter.Family, open func() (*tier.Tier, error)) *contender {
	return &contender{
		config: config, family: family, opener: open, samples: map[Metric][]float64{},
		row: Row{Name: name, Figures: map[Metric]*Figure{}, Unknown: map[Metric]string{}},
	}
}

func (c *contender) open(ctx context.Context) {
	var err error
	if c.tier, err = c.opener(); err != nil {
		c.retire(ctx, err)
		return
	}
	c.row.Version, c.row.Emulated, c.row.Notes = c.tier.Version, c.tier.Emulated, c.tier.Notes
	switch {
	case c.tier.External:
		c.note(ctx, errors.New("a template has no checkpoint command"), Checkpoint, Restore, Image)
	case c.row.Name == tier.None:
		c.note(ctx, errors.New("there is no sandbox to save"), Checkpoint, Restore, Image)
	}
}

// retire ends a tier in which the workload cannot run, if err says so.
func (c *contender) retire(ctx context.Context, err error) {
	if err == nil || ctx.Err() != nil {
		return
	}
	c.row.Status, c.row.Reason = Failed, tier.Printable(err.Error())
	if failure, ok := errors.AsType[*tier.RunError](err); ok {
		c.row.Reason, c.row.Output = failure.Reason, failure.Output
	} else if _, ok := errors.AsType[*tier.UnavailableError](err); ok {
		c.row.Status = Unavailable
	}
}

// note makes metrics unknown, if err says so: a median of only the tries that worked would flatter.
func (c *contender) note(ctx context.Context, err error, metrics ...Metric) {
	for _, metric := range metrics {
		if err != nil && ctx.Err() == nil && !c.gaveUp(metric) {
			c.row.Unknown[metric] = tier.Printable(err.Error())
		}
	}
}

func (c *contender) gaveUp(metric Metric) bool { return c.row.Unknown[metric] != "" }

func (c *contender) record(ctx context.Context, metric Metric, value float64, err error) {
	if c.note(ctx, err, metric); err == nil {
		c.samples[metric] = append(c.samples[metric], value)
	}
}

// with prepares instances for use, and removes them afterwards.
func (c *contender) with(count int, use func([]*tier.Instance) error) error {
	var instances []*tier.Instance
	defer func() {
		c.litter = errors.Join(c.litter, together(instances, func(_ int, in *tier.Instance) error { return in.Close() }))
	}()
	for range count {
		in, err := c.tier.Prepare()
		if err != nil {
			return err
		}
		instances = append(instances, in)
	}
	return use(instances)
}

func (c *contender) withOne(use func(*tier.Instance) error) error {
	return c.with(1, func(instances []*tier.Instance) error { return use(instances[0]) })
}

// together does something to all instances at once, and returns the first error.
func together(instances []*tier.Instance, do func(int, *tier.Instance) error) (first error) {
	var all sync.WaitGroup
	var once sync.Once
	for i, in := range instances {
		all.Go(func() {
			if err := do(i, in); err != nil {
				once.Do(func() { first = err })
			}
		})
	}
	all.Wait()
	return first
}

// leastCPU, in seconds, is five of the ticks in which the kernel counts the CPU of ended processes.
const leastCPU = 0.05

func (c *contender) finish() *Row {
	row := c.row
	if row.Status == "" && len(c.samples[RunTime]) == 0 {
		row.Status, row.Reason = Interrupted, "the command had not yet run"
	}
	if row.Status != "" {
		row.Figures, row.Unknown, row.MemoryParts, row.Notes = nil, nil, nil, nil
		return &row
	}
	row.Status = Ran
	for _, metric := range metrics {
		switch samples := c.samples[metric]; {
		case c.gaveUp(metric):
		case len(samples) == 0:
			row.Unknown[metric] = "it was interrupted"
		case metric == CPU && summarize(samples).P50 < leastCPU:
			row.Unknown[metric] = "the command uses under 50 ms, too little for clocks that step by 10 ms"
		default:
			row.Figures[metric] = summarize(samples)
		}
	}
	if row.Figures[Memory] == nil {
		row.MemoryParts = nil
	}
	return &row
}
