package ring

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/sandprof/sandprof/internal/record"
	"github.com/sandprof/sandprof/window"
)

// item is a record, with only as much of its window as planning needs.
// A decoded window is some thirty times the size of its record.
type item struct {
	*window.Window
	record []byte
	// profileBytes is the size of its stacks before compression.
	profileBytes int
	// position is its place in the order of writing.
	position int
}

func newItem(stored []byte, position int) (*item, error) {
	fields, profileBytes, err := record.UnpackJSON(stored)
	if err != nil {
		return nil, err
	}
	var outline struct {
		window.Link
		Sandbox  struct{ ID string }
		Start    window.Instant
		Wall     time.Duration
		Programs map[string]struct{ CPU time.Duration }
		Agent    struct{ CPU time.Duration }
	}
	if err := json.Unmarshal(fields, &outline); err != nil {
		return nil, err
	}
	if outline.Seq > maxNumber || outline.Merged > maxNumber {
		return nil, errors.New("sequence number out of bounds")
	}
	var all window.Program
	for _, program := range outline.Programs {
		all.CPU += program.CPU
	}
	w := &window.Window{
		ID: record.Sum(stored), Sandbox: window.Sandbox{ID: outline.Sandbox.ID}, Link: outline.Link,
		Start: outline.Start, Wall: outline.Wall, Agent: window.Agent{CPU: outline.Agent.CPU},
	}
	if all.CPU > 0 {
		w.Programs = map[string]window.Program{window.OtherPrograms: all}
	}
	return &item{w, stored, profileBytes, position}, nil
}

func encodeItem(w *window.Window, position int) (*item, error) {
	stored, err := window.Encode(w)
	if err != nil {
		return nil, err
	}
	return newItem(slices.Clone(stored), position)
}

func sizeOf(items ...*item) (size int64) {
	for _, it := range items {
		size += int64(len(it.record))
	}
	return size
}

// chain is windows that follow each other with no gap, break or fork.
type chain struct {
	items []*item
	// ended is set if a break or the stream's end is known to come next.
	ended bool
}

// batch is the contents of the files that are being rewritten.
type batch struct {
	files  []entry
	chains []*chain
	size   int64
	// damaged, evicted and lost are what the ledger has to count.
	damaged int
	evicted []*item
	lost    account
}

// load reads files, and leaves out the records that others in them stand for.
func (f *folder) load(files []entry) (*batch, error) {
	b := &batch{files: files}
	var windows []*window.Window
	items := map[*window.Window]*item{}
	for _, e := range files {
		damaged, err := readFile(f.path(e), func(stored []byte) {
			it, err := newItem(stored, len(windows))
			if err != nil {
				b.damaged++
				return
			}
			windows, items[it.Window] = append(windows, it.Window), it
		})
		if err != nil {
			return nil, err
		}
		b.damaged += damaged
	}
	for _, stream := range window.Resolve(windows) {
		b.addStream(stream.Windows, items)
	}
	return b, nil
}

func (b *batch) addStream(windows []*window.Window, items map[*window.Window]*item) {
	children := map[window.ID]int{}
	for _, w := range windows {
		children[w.Parent]++
	}
	byTip := map[window.ID]*chain{}
	for _, w := range windows {
		c := byTip[w.Parent]
		if c != nil && c.items[len(c.items)-1].NextSeq() != w.Seq {
			c = nil
		}
		if c != nil && w.AfterBreak {
			c.ended = true
		}
		if c == nil || w.AfterBreak || children[w.Parent] > 1 {
			c = &chain{}
			b.chains = append(b.chains, c)
		}
		c.items, c.ended = append(c.items, items[w]), w.Last
		byTip[w.LastID()] = c
		b.size += sizeOf(items[w])
	}
}

// items returns the batch's records in the order of writing.
func (b *batch) items() []*item {
	var all []*item
	for _, c := range b.chains {
		all = append(all, c.items...)
	}
	slices.SortFunc(all, func(a, b *item) int { return cmp.Compare(a.position, b.position) })
	return all
}

func (b *batch) records() [][]byte {
	var records [][]byte
	for _, it := range b.items() {
		records = append(records, it.record)
	}
	return records
}
