package courier

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sandprof/sandprof/internal/duefile"
	"github.com/sandprof/sandprof/window"
)

const (
	// recentBytes bounds the records that are kept at hand. Older ones are read back from the ring.
	recentBytes = 256 << 10
	// mostBacklogs bounds one export's backlogs in a folder. The oldest are given up.
	mostBacklogs = 1024
)

// backlog is one stream's account, and noted what the folder says of it.
type backlog struct {
	window.Backlog
	noted duefile.File
}

type parcel struct {
	*backlog
	seq    uint64
	record []byte
}

// stretch is the part of a backlog before end.
type stretch struct {
	*backlog
	end uint64
}

// books knows of every window whether it waits, was sent or was dropped, and keeps that in the folder.
type books struct {
	export, folder, owner string
	// dropped counts those of this agent's current stream, and of backlogs that it gave up.
	stream  atomic.Pointer[string]
	dropped atomic.Uint64
	// tidied means that the backlogs were counted. It belongs to Courier.run.
	tidied bool

	mu     sync.Mutex
	own    *backlog
	others []*backlog
	recent []parcel
	// told is the part of dropped that a window's totals show.
	told uint64
}

// add reports whether the window begins a stream.
func (b *books) add(w *window.Window, record []byte) (fresh bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if fresh = b.own == nil || b.own.Stream != w.Stream; fresh {
		if b.own != nil {
			b.others = append(b.others, b.own)
		}
		b.dropped.Store(0)
		b.stream.Store(new(w.Stream))
		b.own, b.recent = &backlog{Backlog: window.Backlog{Export: b.export, Stream: w.Stream}}, nil
	}
	b.own.End, b.told = w.Seq+1, w.Totals.Dropped[b.export]
	b.recent = append(b.recent, parcel{b.own, w.Seq, record})
	size, kept := 0, 0
	for _, p := range slices.Backward(b.recent) {
		if size += len(p.record); size <= recentBytes || kept < 2 {
			kept++
		}
	}
	b.recent = slices.Delete(b.recent, 0, len(b.recent)-kept)
	b.note(b.own)
	return fresh
}

// note brings the folder up to date. If that fails the agent still sends from memory, and says so at the end.
func (b *books) note(l *backlog) {
	if l == b.own {
		l.Dropped = b.dropped.Load() - min(b.told, b.dropped.Load())
	}
	var next duefile.File
	if l.Waiting() > 0 || l.Dropped > 0 {
		next = duefile.File{Backlog: l.Backlog, Owner: b.owner}
	}
	err := l.noted.Replace(b.folder, next)
	if errors.Is(err, fs.ErrNotExist) {
		l.noted, err = duefile.File{}, duefile.File{}.Replace(b.folder, next)
	}
	if err == nil {
		l.noted = next
	}
}

func (b *books) waiting() (count uint64, noted bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.own == nil {
		return 0, true
	}
	return b.own.Waiting(), b.own.noted.Backlog == b.own.Backlog
}

// next returns this agent's oldest window that waits or, if that is not at hand, the stretch to read back.
func (b *books) next() (*parcel, map[string]stretch) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case len(b.recent) == 0:
		return nil, nil
	case b.recent[0].seq > b.own.Next:
		return nil, map[string]stretch{b.own.Stream: {b.own, b.recent[0].seq}}
	}
	return new(b.recent[0]), nil
}

func (b *books) nextOf(l *backlog) uint64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return l.Next
}

// settle ends the wait of a window, and of those before it that were not found.
func (b *books) settle(l *backlog, seq uint64, delivered bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if delivered {
		b.drop(l, seq)
		l.Next = max(l.Next, seq+1)
	}
	b.drop(l, seq+1)
	b.note(l)
}

// skip drops what still waits before end.
func (b *books) skip(l *backlog, end uint64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.drop(l, end)
	b.note(l)
}

func (b *books) drop(l *backlog, end uint64) {
	count := end - min(l.Next, end)
	if l.Next += count; l != b.own {
		l.Dropped += count
		return
	}
	b.dropped.Add(count)
	b.recent = slices.DeleteFunc(b.recent, func(p parcel) bool { return p.seq < l.Next })
}

func (b *books) strangers() []duefile.File {
	return slices.DeleteFunc(duefile.List(b.folder), func(d duefile.File) bool { return d.Export != b.export || d.Owner == b.owner })
}

// adopt takes over the backlogs whose agents are not known to live, and returns all of others' that wait.
func (b *books) adopt(lives func(owner string) bool) map[string]stretch {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, d := range b.strangers() {
		taken := duefile.File{Backlog: d.Backlog, Owner: b.owner}
		if d.Waiting() > 0 && (d.Owner == "" || !lives(d.Owner)) && d.Replace(b.folder, taken) == nil {
			b.others = append(b.others, &backlog{d.Backlog, taken})
		}
	}
	stretches := map[string]stretch{}
	for _, l := range b.others {
		// Of two for one stream, the other has its turn in the next round.
		if l.Waiting() > 0 {
			stretches[l.Stream] = stretch{l, l.End}
		}
	}
	return stretches
}

// tidy gives up the oldest backlogs, once, if there are too many. Their counts become this agent's.
func (b *books) tidy() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.tidied || b.own == nil {
		return
	}
	b.tidied = true
	all := b.strangers()
	if len(all) < mostBacklogs {
		return
	}
	since := map[duefile.File]int64{}
	for _, d := range all {
		since[d] = d.Since(b.folder)
	}
	slices.SortFunc(all, func(x, y duefile.File) int {
		return cmp.Or(cmp.Compare(min(x.Waiting(), 1), min(y.Waiting(), 1)), cmp.Compare(since[x], since[y]))
	})
	for _, d := range all[:len(all)-mostBacklogs*7/8] {
		if d.Replace(b.folder, duefile.File{}) == nil {
			b.dropped.Add(d.Waiting() + d.Dropped)
		}
	}
	b.note(b.own)
}

// leave lets the next agent take over at once.
func (b *books) leave() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.owner = ""
	for _, l := range append(b.others, b.own) {
		if l != nil {
			b.note(l)
		}
	}
}
