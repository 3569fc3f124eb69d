package wire

import (
	"context"
	"maps"
	"net/url"
	"slices"
)

// needed are the settings on which the store's promises rest, whatever a release or the user's profile has by default.
var needed = map[string]string{
	// An insert that has been answered is stored.
	"async_insert": "0",
	// A move, or a long backlog, can have more than the usual 100 days in one insert.
	"max_partitions_per_insert_block": "0",
	// A retry may lie in another day's partition.
	"do_not_merge_across_partitions_select_final": "0",
	// A query that meets a limit fails, and does not answer with a part.
	"read_overflow_mode": "throw", "result_overflow_mode": "throw", "timeout_overflow_mode": "throw", "group_by_overflow_mode": "throw",
	"sort_overflow_mode": "throw", "set_overflow_mode": "throw", "distinct_overflow_mode": "throw",
}

// PinSettings gives each later request those of them that the server knows. It must not overlap any other call.
func (s *Server) PinSettings(ctx context.Context) error {
	pinned := url.Values{}
	err := s.Outside().Query(ctx, Format("SELECT name FROM system.settings WHERE name IN (?)", slices.Sorted(maps.Keys(needed))), func(a *Answer) error {
		name := a.Text()
		pinned.Set(name, needed[name])
		return nil
	})
	s.pinned = pinned
	return err
}
