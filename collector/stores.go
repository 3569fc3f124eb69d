package collector

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/sandprof/sandprof/collector/internal/store"
	"github.com/sandprof/sandprof/collector/internal/store/clickhouse"
	"github.com/sandprof/sandprof/collector/internal/store/sqlite"
	_ "github.com/sandprof/sandprof/internal/record/quickjson" // parsing is the largest cost of a window
)

func (c *Config) target() (clickhouse.Target, error) {
	target, err := clickhouse.ParseTarget(c.ClickHouse, c.ClickHousePassword, c.CAFiles)
	if err != nil && len(c.ClickHouse) > 0 {
		return target, fmt.Errorf("--clickhouse: %w", err)
	}
	return target, nil
}

func (c *Config) hasEmbedded() bool {
	_, err := os.Stat(filepath.Join(c.Data, sqlite.FileName))
	return err == nil
}

func (c *Config) openShared(ctx context.Context, t *troubles) (*clickhouse.Store, error) {
	target, _ := c.target() // Check has seen it
	return clickhouse.Open(ctx, clickhouse.Config{
		Target: target, Dir: c.Data, Limits: c.limits(), Now: c.Now, Say: t.say, Report: func(err error) { t.report(sending, err) },
	})
}

func (c *Collector) openStore(ctx context.Context) (store.Store, error) {
	if len(c.config.ClickHouse) == 0 {
		embedded, err := sqlite.Open(c.config.Data, c.config.limits())
		if err != nil {
			return nil, err
		}
		return embedded, nil
	}
	shared, err := c.config.openShared(ctx, c.troubles)
	if err != nil {
		return nil, err
	} else if c.config.hasEmbedded() {
		c.troubles.say("%s in %s is not read with --clickhouse; sandprof move copies its windows", sqlite.FileName, c.config.Data)
	}
	return shared, nil
}

// Store says where the windows go, and has nothing secret.
func (c *Collector) Store() string {
	if shared, ok := c.store.(*clickhouse.Store); ok {
		return shared.Describe()
	}
	return c.config.Data
}
