package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"

	"github.com/sandprof/sandprof/collector/internal/store/clickhouse/wire"
)

// table has the columns that this release writes, in their order.
type table struct{ name, columns wire.SQL }

func (t *table) heading() wire.SQL { return t.name + " (" + t.columns + ")" }

var (
	termsTable   = &table{"terms", "key, day, function, file, line, frames"}
	windowsTable = &table{"windows", `day, sandbox, stream, last_seq, tip, version, kind, seq, parent, original, rolls, start, finish, skew, received, bytes,
		fields, stacks, marks, samples, cpu, waits, all_cpu, all_waits, slice_from, slice_to, slice_share, sums_from, sum_keys, sum_values`}
	sandboxesTable = &table{"sandboxes", "day, sandbox, writer, revision, collector, start, finish, first_received, last_received, inside, inside_at, outside, outside_at, labels, summary"}
	idsTable       = &table{"ids", "day, stream, last_seq, tip, sandbox, version, seq"}
	digestsTable   = &table{"digests", "day, sandbox, version, through, summary, recent, since0, level0, since1, level1, since2, level2, since3, level3"}
	peersTable     = &table{"collectors", "name, version, host, state, at, silent_at, owes"}
)

// migrations take a database from the version that is their index to the next. Never change one that was released.
// Several collectors may run one at once, or again after a crash, so each statement must bear that. What is in braces is for current servers only.
var migrations = [][]wire.SQL{{
	`CREATE TABLE IF NOT EXISTS terms (
		key UInt64, day Date, function String {CODEC(ZSTD(1))}, file String {CODEC(ZSTD(1))}, line Int64, frames Array(UInt64) {CODEC(ZSTD(1))}
	) ENGINE = ReplacingMergeTree(day) ORDER BY key SETTINGS index_granularity = 256 {, fsync_after_insert = 1, fsync_part_directory = 1}`,

	`CREATE TABLE IF NOT EXISTS windows (
		day Date, sandbox String, stream String, last_seq UInt64, tip FixedString(16), version UInt64, kind UInt8,
		seq UInt64, parent UInt64, original UInt8, rolls UInt8, start Int64, finish Int64, skew Int64, received Int64, bytes Int64,
		fields String {CODEC(ZSTD(1))}, stacks Array(UInt64) {CODEC(ZSTD(1))}, marks Array(UInt64),
		samples Array(Int64) {CODEC(T64, ZSTD(1))}, cpu Array(Int64) {CODEC(T64, ZSTD(1))}, waits Array(Int64) {CODEC(T64, ZSTD(1))},
		all_cpu Int64, all_waits Int64, slice_from Array(Int64), slice_to Array(Int64), slice_share Array(Float64),
		sums_from Int64, sum_keys Array(UInt16) {CODEC(ZSTD(1))}, sum_values Array(Float64) {CODEC(ZSTD(1))}
	) ENGINE = ReplacingMergeTree(version) PARTITION BY day PRIMARY KEY sandbox ORDER BY (sandbox, stream, last_seq, tip)
	SETTINGS index_granularity = 256 {, fsync_after_insert = 1, fsync_part_directory = 1, min_age_to_force_merge_seconds = 7200, min_age_to_force_merge_on_partition_only = 1}`,

	`CREATE TABLE IF NOT EXISTS sandboxes (
		day Date, sandbox String, writer UInt64, revision UInt64, collector String, start Int64, finish Int64, first_received Int64, last_received Int64,
		inside String, inside_at Int64, outside String, outside_at Int64, labels Array(String), summary String
	) ENGINE = ReplacingMergeTree(revision) PARTITION BY day ORDER BY (sandbox, writer) SETTINGS index_granularity = 1024 {, fsync_after_insert = 1, fsync_part_directory = 1}`,

	`CREATE TABLE IF NOT EXISTS ids (
		day Date, stream String, last_seq UInt64, tip FixedString(16), sandbox String, version UInt64, seq UInt64
	) ENGINE = ReplacingMergeTree(version) PARTITION BY day PRIMARY KEY stream ORDER BY (stream, last_seq, tip, sandbox) SETTINGS index_granularity = 256`,

	`CREATE TABLE IF NOT EXISTS digests (
		day Date, sandbox String, version UInt64, through Int64, summary String, recent String {CODEC(ZSTD(1))},
		since0 Int64, level0 String {CODEC(ZSTD(1))}, since1 Int64, level1 String {CODEC(ZSTD(1))},
		since2 Int64, level2 String {CODEC(ZSTD(1))}, since3 Int64, level3 String {CODEC(ZSTD(1))}
	) ENGINE = ReplacingMergeTree(version) PARTITION BY day ORDER BY sandbox SETTINGS index_granularity = 64 {, fsync_after_insert = 1, fsync_part_directory = 1}`,

	`CREATE TABLE IF NOT EXISTS collectors (
		name String, version UInt64, host String, state UInt8, at Int64, silent_at Int64, owes Int64
	) ENGINE = ReplacingMergeTree(version) ORDER BY name`,
}}

// schema is what a server has stored of itself. Shards is 0 for a new one.
type schema struct {
	version, shard, shards int
	seed                   uint64
	current, hasDatabase   bool
}

func readSchema(ctx context.Context, server *wire.Server) (s schema, err error) {
	var release string
	if err := server.Outside().Query(ctx, "SELECT version()", func(a *wire.Answer) error { release = a.Text(); return nil }); err != nil {
		return s, err
	}
	var year, month int
	if _, err := fmt.Sscanf(release, "%d.%d", &year, &month); err != nil || year*100+month < 18_16 {
		return s, fmt.Errorf("%s is not ClickHouse 18.16 or later", server)
	}
	s.current, s.hasDatabase = year*100+month >= 24_03, true
	err = server.Query(ctx, "SELECT version, shard, shards, seed FROM sandprof ORDER BY version DESC, seed LIMIT 1", func(a *wire.Answer) error {
		s.version, s.shard, s.shards, s.seed = int(a.Uint()), int(a.Uint()), int(a.Uint()), a.Uint()
		return nil
	})
	if failure, ok := errors.AsType[*wire.Error](err); ok && (failure.Code == wire.UnknownTable || failure.Code == wire.UnknownDatabase) {
		s.hasDatabase, err = failure.Code == wire.UnknownTable, nil
	}
	if s.version > len(migrations) {
		err = fmt.Errorf("a newer sandprof wrote to ClickHouse at %s: its schema has version %d, and this one reads up to %d", server, s.version, len(migrations))
	}
	return s, err
}

var forCurrent = regexp.MustCompile(`\{[^}]*\}`)

func (s *schema) upgrade(ctx context.Context, server *wire.Server, database string, steps [][]wire.SQL) error {
	if s.version == 0 {
		if err := s.found(ctx, server, database); err != nil {
			return err
		}
	}
	for ; s.version < len(steps); s.version++ {
		for _, statement := range steps[s.version] {
			text := forCurrent.ReplaceAllString(string(statement), "")
			if s.current {
				text = strings.NewReplacer("{", "", "}", "").Replace(string(statement))
			}
			if err := server.Exec(ctx, wire.SQL(text)); err != nil {
				return fmt.Errorf("upgrading from version %d: %w", s.version, err)
			}
		}
		if err := s.record(ctx, server, s.version+1); err != nil {
			return err
		}
	}
	return nil
}

// found takes a database that is new, or has none of our tables' names. Two collectors at once may each draw a seed, which only stores some stacks twice.
func (s *schema) found(ctx context.Context, server *wire.Server, database string) error {
	if !s.hasDatabase {
		// ParseTarget has seen that it is a plain name.
		if err := server.Outside().Exec(ctx, "CREATE DATABASE IF NOT EXISTS `"+wire.SQL(database)+"`"); err != nil {
			return err
		}
	}
	var theirs bool
	err := server.Query(ctx, `SELECT count() > 0 AND countIf(name = 'sandprof') = 0 FROM system.tables
		WHERE database = currentDatabase() AND name IN ('sandprof', 'terms', 'windows', 'sandboxes', 'ids', 'digests', 'collectors')`,
		func(a *wire.Answer) error { theirs = a.Byte() == 1; return nil })
	if err != nil {
		return err
	} else if theirs {
		return fmt.Errorf("the database %s at %s has another program's tables; name another after the URL's /", database, server)
	}
	s.seed = rand.Uint64()
	return server.Exec(ctx, "CREATE TABLE IF NOT EXISTS sandprof (version UInt64, shard UInt64, shards UInt64, seed UInt64) ENGINE = MergeTree ORDER BY version")
}

func (s *schema) record(ctx context.Context, server *wire.Server, version int) error {
	var row wire.Rows
	for _, value := range []uint64{uint64(version), uint64(s.shard), uint64(s.shards), s.seed} {
		row.Uint(value)
	}
	return server.Insert(ctx, "sandprof (version, shard, shards, seed)", row)
}
