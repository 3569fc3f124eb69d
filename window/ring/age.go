package ring

import (
	"errors"
	"slices"
)

// The floors, in bytes of uncompressed profile, to which a record's stacks are folded.
const (
	// usefulProfile holds some 200 stacks, which still make a flame graph.
	usefulProfile = 24 << 10
	// bareProfile holds little more than one stack for each program.
	bareProfile = 256
)

// age rewrites a run of closed files into a pack that is smaller by a quarter or
// more, by the mildest means that does it: merging windows, folding their stacks,
// and at last evicting the oldest.
func (f *folder) age(entries []entry, book *ledger) error {
	closed := only(closedFile, entries)
	if len(closed) == 0 {
		return errors.New("no closed file to compact")
	}
	runs := f.candidates(closed)
	for _, floor := range [...]int{usefulProfile, bareProfile} {
		for _, r := range runs {
			b, enough, err := f.shrink(r, floor)
			if err != nil {
				return err
			}
			if b.footprint() <= enough {
				return f.replace(r.files, b, book)
			}
		}
	}

	oldest := f.runAt(closed, 0, len(closed))
	b, enough, err := f.shrink(oldest, bareProfile)
	if err != nil {
		return err
	}
	if b.footprint() > enough {
		continuing, err := f.streamsAfter(oldest.files, entries)
		if err != nil {
			return err
		}
		b.evict(enough, continuing)
	}
	return f.replace(oldest.files, b, book)
}

// shrink returns a run's records made smaller, and the size at which it is worth storing them.
func (f *folder) shrink(r run, floor int) (b *batch, enough int64, err error) {
	if b, err = f.load(r.files); err != nil {
		return nil, 0, err
	}
	before := totalFootprint(r.files)
	enough = min(before*3/4/blockBytes*blockBytes, f.largest)
	b.merge(min(before/2, f.packBytes), r.age)
	b.thin(enough, floor)
	return b, enough, nil
}

// replace puts a batch in the place of the files that it came from. If something
// was given up, the ledger counts it and replaces those files in the same instant.
func (f *folder) replace(files []entry, b *batch, book *ledger) error {
	if err := f.publish(files[0].order, totalWeight(files), closedFile, b.records()); err != nil {
		return err
	}
	if b.damaged > 0 || len(b.evicted) > 0 {
		record, err := book.next(b, files)
		if err != nil {
			return err
		}
		if err := f.publish(0, 0, ledgerFile, [][]byte{record}); err != nil {
			return err
		}
		files = slices.Concat(files, book.files)
	}
	return f.remove(files...)
}

// run is closed files that are next to each other in age.
type run struct {
	files []entry
	// age is how much was written after them, as a multiple of what they stand for.
	age float64
}

// maxRunFiles keeps the list of a run's files within what a ledger can hold.
const maxRunFiles = 512

// runAt returns about two packs' worth of closed[start:end].
func (f *folder) runAt(closed []entry, start, end int) run {
	stop, size := start+1, footprint(closed[start].size)
	for ; stop < min(end, start+maxRunFiles); stop++ {
		size += footprint(closed[stop].size)
		if size > 2*f.packBytes && stop-start >= 2 {
			break
		}
	}
	files := closed[start:stop]
	return run{files, float64(totalWeight(closed[stop:])) / float64(max(totalWeight(files), 1))}
}

// candidates returns the runs to try. The first is the one with the most detail
// for its age, which makes a window's length grow in step with its age. The others
// are for when that one cannot shrink. The newest quarter of the folder is left alone.
func (f *folder) candidates(closed []entry) []run {
	end := len(closed)
	for recent := int64(0); end > 1; end-- {
		if recent += footprint(closed[end-1].size); recent > f.limit/4 {
			break
		}
	}
	var runs []run
	best := 0
	for start := range end {
		r := f.runAt(closed, start, end)
		if start > 0 && totalFootprint(r.files) < f.packBytes {
			continue
		}
		if runs = append(runs, r); r.age > runs[best].age {
			best = len(runs) - 1
		}
	}
	var chosen []run
	picks := []int{best, 0, len(runs) / 2, len(runs) - 1}
	for i, pick := range picks {
		if !slices.Contains(picks[:i], pick) {
			chosen = append(chosen, runs[pick])
		}
	}
	return chosen
}

// streamsAfter returns the tags of the streams that are seen to go on after the
// oldest files: in the name of a segment, or in the files that come next.
func (f *folder) streamsAfter(oldest, entries []entry) (map[string]bool, error) {
	tags := map[string]bool{}
	for _, e := range entries {
		// An open segment is empty, and no witness, if its writer died as it made it.
		if !slices.Contains(oldest, e) && (e.kind == closedFile && e.size > 0 || e.kind == openSegment && f.holdsRecord(e)) {
			tags[e.tag] = true
		}
	}
	if closed := only(closedFile, entries); len(closed) > len(oldest) {
		next, err := f.load(f.runAt(closed, len(oldest), len(closed)).files)
		if err != nil {
			return nil, err
		}
		for _, c := range next.chains {
			tags[tagOf(c.items[0].Stream)] = true
		}
	}
	return tags, nil
}

func (f *folder) holdsRecord(e entry) (holds bool) {
	_, err := readFile(f.path(e), func([]byte) { holds = true })
	return err == nil && holds
}
