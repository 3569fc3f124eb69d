package collector

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/sandprof/sandprof/collector/internal/fleet"
	"github.com/sandprof/sandprof/collector/internal/store"
	"github.com/sandprof/sandprof/collector/internal/store/clickhouse"
	"github.com/sandprof/sandprof/collector/internal/store/sqlite"
	"github.com/sandprof/sandprof/platforms/price"
	"github.com/sandprof/sandprof/window"
)

// Moved counts what Move has copied, and the records that it could not read.
type Moved struct{ Sandboxes, Windows, Damaged int64 }

// Move copies the embedded store in Data into ClickHouse, and leaves it as it is. It may be repeated, and nothing expires by it.
// Progress is told the count so far.
func Move(ctx context.Context, config Config, progress func(Moved)) (moved Moved, err error) {
	if err := config.Check(); err != nil {
		return moved, err
	} else if len(config.ClickHouse) == 0 {
		return moved, errors.New("--clickhouse is needed: the URL of the server")
	} else if !config.hasEmbedded() {
		return moved, fmt.Errorf("%s has no %s; give the --data of a collector that ran without --clickhouse", config.Data, sqlite.FileName)
	}
	if config.Now == nil {
		config.Now = time.Now
	}
	config.Retention = math.MaxInt64 // the collectors' is not known here, and a shorter one would delete the whole fleet's days
	from, err := sqlite.Open(config.Data, store.Limits{MaxBytes: 1 << 42})
	if err != nil {
		return moved, err
	}
	defer func() { err = errors.Join(err, from.Close()) }()
	quiet := &troubles{log: io.Discard, now: config.Now, each: map[string]*trouble{}} // Flush returns what fails
	to, err := config.openShared(ctx, quiet)
	if err != nil {
		return moved, err
	}
	defer func() { err = errors.Join(err, to.Close()) }()
	m := &mover{from: from, to: to, now: config.Now}
	m.keeper = fleet.NewKeeper(to, fleet.NewPrices(nil, price.Size{}), func(*window.Sandbox, []price.Line, float64) {}, time.Now)
	to.Start(m.keeper.Follower())

	const atOnce = 512
	for filter := (store.Filter{Limit: atOnce}); ; {
		some, err := from.Sandboxes(ctx, filter)
		for i := 0; i < len(some) && err == nil; i++ {
			err = m.copy(ctx, some[i].ID)
			filter.After, m.Sandboxes = some[i].ID, m.Sandboxes+1
		}
		if err == nil {
			err = m.settle(ctx)
		}
		if err != nil || len(some) == 0 {
			return m.Moved, err
		}
		progress(m.Moved)
	}
}

type mover struct {
	from   *sqlite.Store
	to     *clickhouse.Store
	keeper *fleet.Keeper
	now    func() time.Time
	Moved
	// unsent is the bytes that have been put since the last flush.
	unsent int
}

func (m *mover) copy(ctx context.Context, sandbox string) error {
	// What waits stays far below the least buffer.
	const mostUnsent = 4 << 20
	return m.from.Export(ctx, sandbox, func(some []window.Stored) error {
		var entries []store.Entry
		for _, stored := range some {
			head, prepared, damaged := m.to.Examine(stored.Record)
			if damaged != nil {
				m.Damaged++
				continue
			}
			entries, m.unsent = append(entries, store.Entry{Stored: stored, Head: head, Prepared: prepared}), m.unsent+len(stored.Record)
		}
		_, err := m.to.Put(ctx, entries)
		if m.Windows += int64(len(entries)); err == nil && m.unsent > mostUnsent {
			err = m.flush(ctx)
		}
		return err
	})
}

func (m *mover) flush(ctx context.Context) error {
	const patience = 10 * time.Minute
	m.unsent = 0
	if sent, err := m.to.Flush(ctx, patience); !sent {
		return cmp.Or(ctx.Err(), err, errors.New("ClickHouse has not taken the windows in ten minutes"))
	}
	return nil
}

// settle gives what has been copied its findings, which no collector would.
func (m *mover) settle(ctx context.Context) error {
	err := m.flush(ctx)
	for err == nil && m.to.Unpassed() {
		err = cmp.Or(m.keeper.Settle(ctx), m.to.Maintain(ctx, m.now()))
	}
	return err
}
