package decode

import "slices"

const (
	// entryCost is that of a table's entry or a cached one, with what growing leaves behind.
	entryCost = 160
	// An entry can be read again and again, so its length is charged each time.
	bytesPerStep = 64
)

// table is a list that others point into. Its entries stay unread until then.
type table struct {
	name    string
	form    form
	entries [][]byte
}

func (d *decoder) add(t *table, entry value) {
	if entry.form == wireNumber {
		entry.isNot("a message")
	}
	if !d.spend(entryCost, "tables") {
		return
	}
	if len(t.entries) == cap(t.entries) {
		t.entries = slices.Grow(t.entries, len(t.entries))
	}
	t.form, t.entries = entry.form, append(t.entries, entry.data)
}

func (d *decoder) addString(entry value) {
	raw := entry.raw()
	d.add(&d.strings, d.message(raw[:min(len(raw), maxText+1)]))
}

// entry takes index 0 of an empty table to be unset.
func (d *decoder) entry(t *table, index uint64) value {
	if index >= uint64(len(t.entries)) {
		if index > 0 {
			d.failf("%s index %d is out of range: the table has %d entries", t.name, int64(index), len(t.entries))
		}
		return value{}
	}
	if !d.step(1 + len(t.entries[index])/bytesPerStep) {
		return value{}
	}
	return value{d: d, name: t.name, form: t.form, data: t.entries[index]}
}

func (d *decoder) indexed(index uint64) []byte { return d.entry(&d.strings, index).data }

func (d *decoder) indexedText(index uint64) string {
	return cached(d, &d.texts, index, func() string { return d.text(d.indexed(index)) })
}

// cached reads each key's value once.
func cached[V any](d *decoder, cache *map[uint64]V, key uint64, read func() V) V {
	found, known := (*cache)[key]
	if !known && d.spend(entryCost, "tables") {
		if *cache == nil {
			*cache = map[uint64]V{}
		}
		found = read()
		(*cache)[key] = found
	}
	return found
}
