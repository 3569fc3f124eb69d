package ring

import (
	"errors"
	"slices"
)

// age rewrites a run of closed files into a pack that is smaller by a quarter or
// more, by the mildest means that does it: merging windows, folding their stacks,
// and at last evicting the oldest.
func (f *folder) age(entries []entry, book *ledger) error {
	closed := only(closedFile, entries)
	if len(closed) == 0 {
		return errors.New("no closed file to compact")
	}
	// The oldest run is taken furthest, so its batch is kept from one attempt to the next.
	var oldest *batch
	runs := f.candidates(closed)
	for _, floor := range [...]int{usefulProfile, bareProfile} {
		var hopeful []run
		for _, r := range runs {
			b := oldest
			if isOldest := r.files[0] == closed[0]; b == nil || !isOldest {
				var err error
				if b, err = f.loadAndMerge(r); err != nil {
					return err
				}
				if isOldest {
					oldest = b
				}
			}
			if b.thin(f.enough(b), floor); b.size <= f.enough(b) {
				return f.replace(b, book)
			}
			// Loading is most of the cost, and is wasted on a run with too few stacks to give up.
			if b == oldest || b.size-greatestSaving(b.items(), bareProfile) <= f.enough(b) {
				hopeful = append(hopeful, r)
			}
		}
		runs = hopeful
	}
	after, err := f.sequelOf(oldest.files, entries)
	if err != nil {
		return err
	}
	oldest.evict(f.enough(oldest), after)
	return f.replace(oldest, book)
}

func (f *folder) loadAndMerge(r run) (*batch, error) {
	b, err := f.load(r.files)
	if err == nil {
		b.merge(min(totalFootprint(r.files)/2, f.packBytes), r.age)
	}
	return b, err
}

// enough is the size at which a batch is worth storing.
func (f *folder) enough(b *batch) int64 {
	return min(totalFootprint(b.files)*3/4/blockBytes*blockBytes, f.largest)
}

// replace puts a batch in the place of the files that it came from. If something
// was given up, the ledger counts it and replaces those files in the same instant.
func (f *folder) replace(b *batch, book *ledger) error {
	files := b.files
	if err := f.publish(closedFile, b.records(), files); err != nil {
		return err
	}
	if b.damaged > 0 || len(b.evicted) > 0 {
		record, err := book.next(b)
		if err != nil {
			return err
		}
		files = slices.Concat(files, book.files)
		if err := f.publish(ledgerFile, [][]byte{record}, files); err != nil {
			return err
		}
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
// are for when that one cannot shrink, and include the oldest. The newest quarter
// of the folder is left alone.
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
	chosen := []run{runs[best]}
	if best != 0 {
		chosen = append(chosen, runs[0])
	}
	for _, r := range [...]run{runs[len(runs)/2], runs[len(runs)-1]} {
		if !slices.ContainsFunc(chosen, r.overlaps) {
			chosen = append(chosen, r)
		}
	}
	return chosen
}

func (r run) overlaps(other run) bool {
	return slices.Contains(r.files, other.files[0]) || slices.Contains(other.files, r.files[0])
}
