package collector

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/sandprof/sandprof/collector/internal/decode"
	"github.com/sandprof/sandprof/collector/internal/ingest"
	"github.com/sandprof/sandprof/collector/internal/watch"
	"github.com/sandprof/sandprof/platforms/host"
	"github.com/sandprof/sandprof/platforms/remote"
)

const (
	pollEvery, forwardEvery = 30 * time.Second, time.Minute
	// A watch sleeps watchRest times as long as it took to find nothing, so thousands of folders cost little.
	watchRest = 30
)

// repeat calls work until the collector stops, each time after the pause that it returned.
func (c *Collector) repeat(ctx context.Context, work func() time.Duration) {
	c.loops.Go(func() {
		for ctx.Err() == nil {
			select {
			case <-time.After(work()):
			case <-ctx.Done():
			}
		}
	})
}

func (c *Collector) startLoops(ctx context.Context) {
	evicting := false
	c.repeat(ctx, func() time.Duration {
		c.troubles.report("rolling up and expiring windows", cmp.Or(ctx.Err(), c.store.Maintain(ctx, c.config.Now())))
		if evicting || len(c.config.ClickHouse) > 0 {
			return time.Second
		} else if status, _ := c.store.Status(ctx); status.Evicted > 0 {
			evicting = true
			c.troubles.say("--max-data is reached, so the oldest windows are deleted before their --retention")
		}
		return time.Second
	})
	c.repeat(ctx, func() time.Duration {
		rest, err := c.keeper.Round(ctx)
		c.troubles.report("summing windows for the fleet's figures", cmp.Or(ctx.Err(), err))
		return rest
	})
	for _, text := range c.config.Watch {
		source, _ := watch.ParseSource(text) // Check has seen it
		c.repeat(ctx, c.watching(ctx, source))
	}
	if c.prober != nil {
		vsocks := map[string]net.Listener{}
		c.repeat(ctx, func() time.Duration {
			readings := c.prober.Poll()
			c.serveVsocks(vsocks, readings)
			c.record(ctx, readings, false)
			return time.Second
		})
	}
	pollers, _ := c.config.pollers() // Check has seen them
	for i, poller := range pollers {
		name, _, _ := strings.Cut(c.config.Poll[i], "=")
		c.repeat(ctx, func() time.Duration {
			readings, err := poller.Poll(ctx)
			c.troubles.report("polling "+name, cmp.Or(ctx.Err(), err))
			c.record(ctx, readings, false)
			return pollEvery
		})
	}
	if c.onward != nil {
		c.repeat(ctx, func() time.Duration {
			c.troubles.report("--forward", c.onward.Send(ctx, c.config.Now()))
			return cmp.Or(c.config.ForwardEvery, forwardEvery)
		})
	}
}

func (c *Config) pollers() (all []*remote.Poller, _ error) {
	for _, text := range c.Poll {
		name, url, _ := strings.Cut(text, "=")
		poller, err := remote.New(remote.Config{Provider: name, URL: url, CAFiles: c.CAFiles})
		if err != nil {
			return nil, fmt.Errorf("--poll: %w", err)
		}
		all = append(all, poller)
	}
	return all, nil
}

func (c *Collector) record(ctx context.Context, readings []host.Reading, closing bool) {
	c.troubles.report("storing the host's figures", c.books.Record(context.WithoutCancel(ctx), readings, closing))
}

func (c *Collector) watching(ctx context.Context, source watch.Source) func() time.Duration {
	var admitted bool
	watcher := &watch.Watcher{
		Source:  source,
		Since:   func() time.Time { return c.config.Now().Add(-c.config.limits().Retention) },
		Damaged: func(count int) { c.metrics.Count("invalid", count) },
		Admit: func(ctx context.Context, sandbox string, records [][]byte) bool {
			found := decode.Result{Items: make([]decode.Item, len(records))}
			for i, record := range records {
				found.Items[i].Record = record
			}
			result, failure := c.gate.Admit(ctx, ingest.Sender{Sandbox: sandbox}, found)
			if admitted = true; result.Rejected > 0 {
				c.troubles.report("some of what is in "+source.Path, fmt.Errorf("%d records were refused: %s", result.Rejected, result.Reason))
			}
			return failure == nil || failure.RetryAfter == 0
		},
	}
	return func() time.Duration {
		began := time.Now()
		admitted = false
		more, err := watcher.Round(ctx)
		c.troubles.report("watching "+source.Path, err)
		switch took := time.Since(began); {
		case more && admitted:
			return max(took/4, 100*time.Millisecond)
		case more:
			return max(4*took, 100*time.Millisecond)
		case admitted:
			return min(max(4*took, time.Second), time.Minute)
		default:
			return min(max(watchRest*took, time.Second), time.Minute)
		}
	}
}
