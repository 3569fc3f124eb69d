package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sandprof/sandprof/internal/units"
)

// idsShown bounds the list in an error.
const idsShown = 4

// ofSandbox keeps the items of the one sandbox whose id is prefix, or else starts
// with it. An empty prefix keeps them all.
func ofSandbox[T any](prefix string, items []T, idOf func(T) string) ([]T, error) {
	if prefix == "" {
		return items, nil
	}
	var ids []string
	for _, item := range items {
		ids = append(ids, idOf(item))
	}
	slices.Sort(ids)
	ids = slices.Compact(ids)

	fitting := slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return !strings.HasPrefix(id, prefix) })
	switch {
	case len(fitting) == 0:
		return nil, fmt.Errorf("no sandbox's id starts with %q; the source has %s", prefix, units.Names(ids, idsShown))
	case len(fitting) > 1 && fitting[0] != prefix:
		return nil, fmt.Errorf("--sandbox %q is ambiguous: it fits %s", prefix, units.Names(fitting, idsShown))
	}
	return slices.DeleteFunc(items, func(item T) bool { return idOf(item) != fitting[0] }), nil
}
