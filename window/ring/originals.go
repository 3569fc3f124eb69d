package ring

import (
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"github.com/sandprof/sandprof/window"
)

// ErrChanged means that files were rewritten while they were being read, so some windows may have been passed over.
var ErrChanged = errors.New("the folder changed while it was read")

// Originals visits the unmerged windows of some streams in the folder dir, each
// from a sequence number on, oldest first, until visit returns an error. It holds
// one file at a time, and reads no further back than those numbers.
func Originals(dir string, from map[string]uint64, visit func(link window.Link, record []byte) error) error {
	entries, err := steadyList(dir)
	if err != nil {
		return err
	}
	tags := map[string]bool{packTag: true}
	for stream := range from {
		tags[tagOf(stream)] = true
	}
	entries = slices.DeleteFunc(entries, func(e entry) bool { return !tags[e.tag] || e.kind != closedFile && e.kind != openSegment })

	start, sought := len(entries), maps.Clone(from)
	for ; start > 0 && len(sought) > 0; start-- {
		items, err := itemsOf(dir, entries[start-1], from)
		if err != nil {
			return err
		}
		for _, it := range items {
			if it.Seq <= from[it.Stream] {
				delete(sought, it.Stream)
			}
		}
	}
	// A pack has the order of the first file that it replaces, which may still be there.
	for start > 0 && start < len(entries) && entries[start-1].order == entries[start].order {
		start--
	}
	seen := map[window.ID]bool{}
	for _, e := range entries[start:] {
		items, err := itemsOf(dir, e, from)
		for _, it := range items {
			if err == nil && it.Merged == 0 && it.Seq >= from[it.Stream] && !seen[it.ID] {
				seen[it.ID], err = true, visit(it.Link, it.record)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// steadyList lists until two listings agree, since one that overlaps a rename can miss the file.
func steadyList(dir string) ([]entry, error) {
	var previous []entry
	for listings := range maxListings {
		entries, err := list(dir)
		if err != nil || listings > 0 && settled(previous, entries) {
			return entries, err
		}
		previous = entries
	}
	return nil, ErrChanged
}

func itemsOf(dir string, e entry, streams map[string]uint64) (items []*item, err error) {
	_, err = readFile(filepath.Join(dir, e.name()), func(stored []byte) {
		if it, err := newItem(stored, 0); err == nil {
			if _, wanted := streams[it.Stream]; wanted {
				items = append(items, it)
			}
		}
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil, ErrChanged
	}
	return items, err
}
