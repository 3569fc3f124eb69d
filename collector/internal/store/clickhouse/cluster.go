package clickhouse

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/cespare/xxhash/v2"

	"github.com/sandprof/sandprof/collector/internal/store/clickhouse/wire"
)

// cluster is the shards, in the order that they have stored. Each row has one shard, and none fails over to another.
type cluster struct {
	shards []*wire.Server
	// seed is that of the keys of stacks.
	seed uint64
	// current means that every server has the features of release 24.3.
	current bool
	cache   readTerms
}

func (t *Target) connect(ctx context.Context) (*cluster, error) {
	servers := t.servers(t.addresses)
	if len(servers) == 1 && t.cluster != noCluster {
		first, err := readSchema(ctx, servers[0])
		if err != nil {
			return nil, err
		} else if first.shards != 1 {
			addresses, err := t.discover(ctx, servers[0])
			if err != nil {
				return nil, err
			}
			servers = t.servers(addresses)
		}
	}
	// Collectors that set a cluster up at the same moment must number its shards alike.
	slices.SortFunc(servers, func(a, b *wire.Server) int { return strings.Compare(a.String(), b.String()) })
	schemas := make([]schema, len(servers))
	err := together(len(servers), func(i int) (err error) {
		if schemas[i], err = readSchema(ctx, servers[i]); err == nil {
			err = servers[i].PinSettings(ctx)
		}
		return err
	})
	if err == nil {
		err = refuseStrangers(ctx, servers, schemas)
	}
	if err != nil {
		return nil, err
	}
	c := &cluster{shards: make([]*wire.Server, len(servers)), current: true}
	if err := c.place(servers, schemas); err != nil {
		return nil, err
	}
	for i, server := range servers {
		if err := schemas[i].upgrade(ctx, server, t.database, migrations); err != nil {
			return nil, err
		}
		if c.current = c.current && schemas[i].current; schemas[i].shard == 0 {
			c.seed = schemas[i].seed
		}
	}
	return c, nil
}

// refuseStrangers keeps a new server from the place of a shard that has been in use, whose rows would be missing without a word.
func refuseStrangers(ctx context.Context, servers []*wire.Server, schemas []schema) error {
	old := slices.IndexFunc(schemas, func(s schema) bool { return s.shards == len(servers) })
	if old < 0 || !slices.ContainsFunc(schemas, func(s schema) bool { return s.shards == 0 }) {
		return nil
	}
	// A collector tells of itself only once all the shards are set up.
	used := false
	err := servers[old].Query(ctx, "SELECT count() > 0 FROM collectors", func(a *wire.Answer) error { used = a.Byte() == 1; return nil })
	for i := 0; i < len(servers) && used && err == nil; i++ {
		// Another may have done all that since the first look.
		if schemas[i], err = readSchema(ctx, servers[i]); err == nil && schemas[i].shards == 0 {
			err = fmt.Errorf("ClickHouse at %s has none of the tables that are in use at %s; name the server that held its shard, or another database if that is lost", servers[i], servers[old])
		}
	}
	return err
}

// place puts each server where it has been, and new ones in the places that are left.
func (c *cluster) place(servers []*wire.Server, schemas []schema) error {
	for i, s := range schemas {
		switch {
		case s.shards == 0:
		case s.shards != len(servers):
			return fmt.Errorf("ClickHouse at %s holds one of %d shards, and %d are given; name them all, or another database", servers[i], s.shards, len(servers))
		case s.shard >= len(servers) || c.shards[s.shard] != nil:
			return fmt.Errorf("ClickHouse at %s holds shard %d, as another of those given does; name each shard once", servers[i], s.shard+1)
		default:
			c.shards[s.shard] = servers[i]
		}
	}
	for i := range schemas {
		if s := &schemas[i]; s.shards == 0 {
			s.shard, s.shards = slices.Index(c.shards, nil), len(servers)
			c.shards[s.shard] = servers[i]
		}
	}
	return nil
}

// shardOf places a sandbox's rows by its id, and those of ids by their stream.
func (c *cluster) shardOf(name string) int {
	return int(xxhash.Sum64String(name) % uint64(len(c.shards)))
}

func (c *cluster) shardOfTerm(key uint64) int { return int(key >> 1 % uint64(len(c.shards))) }

func together(count int, do func(i int) error) error {
	failures := make([]error, count)
	var all sync.WaitGroup
	for i := range count {
		all.Go(func() { failures[i] = do(i) })
	}
	all.Wait()
	return cmp.Or(failures...)
}

// queryAll asks every shard at once, and calls row for one row at a time.
func (c *cluster) queryAll(ctx context.Context, sql wire.SQL, row func(*wire.Answer) error) error {
	var one sync.Mutex
	return together(len(c.shards), func(i int) error { return c.shards[i].Query(ctx, sql, inTurn(&one, row)) })
}

func inTurn(one *sync.Mutex, row func(*wire.Answer) error) func(*wire.Answer) error {
	return func(a *wire.Answer) error {
		one.Lock()
		defer one.Unlock()
		return row(a)
	}
}

// queryFor is queryAll for the shards that hold some keys. Each is asked about its own, so many at a time.
func queryFor[K cmp.Ordered](ctx context.Context, c *cluster, keys []K, shardOf func(K) int, sql func(own []K) wire.SQL, row func(*wire.Answer) error) error {
	const atOnce = 20_000
	own := make([][]K, len(c.shards))
	for _, key := range slices.Compact(slices.Sorted(slices.Values(keys))) {
		own[shardOf(key)] = append(own[shardOf(key)], key)
	}
	var one sync.Mutex
	return together(len(c.shards), func(i int) error {
		for some := range slices.Chunk(own[i], atOnce) {
			if err := c.shards[i].Query(ctx, sql(some), inTurn(&one, row)); err != nil {
				return err
			}
		}
		return nil
	})
}

// inserts is rows for one table, by shard.
type inserts struct {
	table *table
	rows  []wire.Rows
}

func (c *cluster) into(t *table) *inserts { return &inserts{t, make([]wire.Rows, len(c.shards))} }

// send fills the tables in order. After an error it can be called again, and goes on where it stopped.
func (c *cluster) send(ctx context.Context, tables ...*inserts) error {
	for _, t := range tables {
		err := together(len(c.shards), func(i int) (err error) {
			if len(t.rows[i]) > 0 {
				err = c.shards[i].Insert(ctx, t.table.heading(), t.rows[i])
			}
			if err == nil {
				t.rows[i] = nil
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
