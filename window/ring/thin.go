package ring

import "github.com/sandprof/sandprof/window"

// The floors, in bytes of uncompressed profile, to which a record's stacks are folded.
const (
	// usefulProfile holds some 200 stacks, which still make a flame graph.
	usefulProfile = 24 << 10
	// bareProfile holds little more than one stack for each program.
	bareProfile = 256
)

// thin folds the stacks of the records that have most, until the batch fits in
// goal or none has a profile of more than floor bytes.
func (b *batch) thin(goal int64, floor int) {
	items := b.items()
	ceiling := 0
	for _, it := range items {
		ceiling = max(ceiling, it.profileBytes)
	}
	for b.size > goal && ceiling > floor {
		ceiling = max(ceiling/2, floor)
		if ceiling > floor && b.size-greatestSaving(items, ceiling) > goal {
			continue
		}
		for _, it := range items {
			if b.size > goal && it.profileBytes > ceiling {
				b.thinItem(it, ceiling)
			}
		}
	}
}

// greatestSaving is what a ceiling would save if records were nothing but stacks.
func greatestSaving(items []*item, ceiling int) (saving int64) {
	for _, it := range items {
		if it.profileBytes > ceiling {
			saving += sizeOf(it) * int64(it.profileBytes-ceiling) / int64(it.profileBytes)
		}
	}
	return saving
}

func (b *batch) thinItem(it *item, profileBytes int) {
	w, err := window.Decode(it.record)
	if err != nil || len(w.Stacks.Sample) <= len(w.Programs) {
		it.profileBytes = 0 // nothing can be gained, so do not try again
		return
	}
	thinner, err := encodeItem(window.Thin(w, len(w.Stacks.Sample)*profileBytes/it.profileBytes), it.position)
	if err == nil && sizeOf(thinner) < sizeOf(it) {
		b.size -= sizeOf(it) - sizeOf(thinner)
		*it = *thinner
	}
}
