package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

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
		return nil, fmt.Errorf("no sandbox's id starts with %q; the source has %s", prefix, someIDs(ids))
	case len(fitting) > 1 && fitting[0] != prefix:
		return nil, fmt.Errorf("--sandbox %q is ambiguous: it fits %s", prefix, someIDs(fitting))
	}
	return slices.DeleteFunc(items, func(item T) bool { return idOf(item) != fitting[0] }), nil
}

func someIDs(ids []string) string {
	const most = 4
	var quoted []string
	for _, id := range ids[:min(len(ids), most)] {
		quoted = append(quoted, strconv.Quote(id))
	}
	if len(ids) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(quoted, ", "), len(ids)-most)
	}
	return strings.Join(quoted, ", ")
}
