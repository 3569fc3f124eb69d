package window

import (
	"fmt"
	"maps"
	"slices"
)

// cleaner brings all of a window but its stacks within bounds, and remembers the
// first thing that it had to change. Encode keeps the changes and Decode refuses
// a window that needs any, so the two cannot disagree.
type cleaner struct {
	fault error
}

func (c *cleaner) failf(format string, args ...any) {
	if c.fault == nil {
		c.fault = fmt.Errorf(format, args...)
	}
}

func within[T ~int | ~int64 | ~uint64](c *cleaner, what string, value *T, most T) {
	if *value < 0 || *value > most {
		c.failf("%s is %d, outside 0 to %d", what, *value, most)
		*value = min(max(*value, 0), most)
	}
}

// spend keeps a value within what is left of the bound on its list's sum.
func spend[T ~int64](c *cleaner, what string, value, left *T) {
	within(c, what, value, *left)
	*left -= *value
}

func (c *cleaner) figures(what string, values ...*int64) {
	for _, value := range values {
		within(c, what, value, maxValue)
	}
}

func (c *cleaner) text(what string, text *string, limit int) {
	if cleaned := cleanText(*text, limit); cleaned != *text {
		c.failf("%s is longer than %d bytes", what, limit)
		*text = cleaned
	}
}

// tooMany reports whether a collection is over its limit.
func (c *cleaner) tooMany(what string, count, limit int) bool {
	if count > limit {
		c.failf("%d %s, over the limit of %d", count, what, limit)
	}
	return count > limit
}

// cleanMap keeps the first entries in the order of their keys.
func cleanMap[V any](c *cleaner, what string, entries map[string]V, limit int, clean func(V) V) map[string]V {
	if len(entries) == 0 {
		return nil
	}
	keys := slices.Sorted(maps.Keys(entries))
	if c.tooMany(what, len(keys), limit) {
		keys = keys[:limit]
	}
	cleaned := make(map[string]V, len(keys))
	for _, key := range keys {
		value := clean(entries[key])
		c.text("a name among the "+what, &key, maxNameBytes)
		cleaned[key] = value
	}
	return cleaned
}
