package heap

import "time"

// The layout of glibc's malloc_state on 64-bit systems (malloc/malloc.c), from its
// array of bins. What precedes the top has changed over versions, and the rest has not.
const (
	binCount                         = 127
	fastbinCount                     = 10
	fastbinsAt, topAt                = -96, -16
	nextArenaAt, systemAt, highestAt = 2048, 2072, 2080
	arenaEndAt                       = 2088
	// arenaRead holds a thread's arena from its start.
	arenaRead = 2304

	// threadHeap is the alignment and greatest size of each heap of a thread's arena.
	threadHeap = 64 << 20
	maxArenas  = 256

	chunkHeader, smallestChunk, largestFastChunk = 16, 32, 128
	previousInUse, isMapped, sizeFlags           = 1, 2, 15
	// largeChunk is the least size in the bins from largeBin on. Bin 0 holds any size.
	largeChunk, largeBin = 4096, 98
	// mostHeap is more than any address space.
	mostHeap = 1 << 48
)

// glibc is where the main arena's bins are, and the count of mmapped bytes.
type glibc struct{ bins, mapped uint64 }

// arena is one reading of a malloc_state.
type arena struct {
	// start is 0 for the main arena.
	start, bins, top, topSize, system uint64
	lists                             []list
}

// list is a place in a list of free chunks.
type list struct {
	// The list ends at head, or at 0 for a fast bin, whose chunks all have fastSize.
	head, previous, next, fastSize uint64
	large                          bool
}

// arenas holds all of a process's, and their sums in bytes.
type arenas struct {
	each                []arena
	system, top, mapped int64
}

// carved is the part of the heaps that has been cut into chunks.
func (all arenas) carved() int64 { return all.system - all.top }

// share is malloc's, given the bytes of free chunks.
func (all arenas) share(free int64) Share {
	return Share{Held: all.system + all.mapped, Live: max(all.carved()-free, 0) + all.mapped}
}

// findBins returns the offset of an arena's bins in data, which was read at base, or -1.
// The last bin is never used, and an empty bin points twice to just before itself.
func findBins(data []byte, base uint64) int {
	const lastBinAt = (binCount - 1) * 2 * word
	for bins := (len(data) - arenaEndAt) &^ (word - 1); bins >= -topAt; bins -= word {
		empty := base + uint64(bins+lastBinAt) - chunkHeader
		if at(data, bins+lastBinAt) != empty || at(data, bins+lastBinAt+word) != empty {
			continue
		}
		next, system := at(data, bins+nextArenaAt), at(data, bins+systemAt)
		if next != 0 && system > 0 && system <= at(data, bins+highestAt) && at(data, bins+highestAt) < mostHeap {
			return bins
		}
	}
	return -1
}

func (r *Reader) findGlibc(data span) {
	var start uint64
	for base := data.start; base < data.end && r.glibc.bins == 0; base += blockSize - arenaRead {
		if bins := findBins(r.read(base, int(data.end-base)), base); bins >= 0 {
			r.glibc.bins = base + uint64(bins)
		}
	}
	if all := r.readArenas(); len(all.each) > 0 {
		start = all.each[0].top + all.each[0].topSize - all.each[0].system
	}
	// In malloc_par, the mmapped bytes and their highest are followed by the start of the main heap.
	for base := data.start; base < data.end && start != 0 && r.glibc.mapped == 0; base += blockSize - 2*word {
		block := r.read(base, int(data.end-base))
		for i := 2 * word; i < len(block) && r.glibc.mapped == 0; i += word {
			mapped, highest := at(block, i-2*word), at(block, i-word)
			if at(block, i)-start+page < 2*page && mapped <= highest && highest < mostHeap && (mapped|highest)%page == 0 {
				r.glibc.mapped = base + uint64(i) - 2*word
			}
		}
	}
}

func (r *Reader) readArenas() (all arenas) {
	if r.glibc.bins == 0 {
		return all
	}
	var tops []uint64
	for base := r.glibc.bins - uint64(-fastbinsAt); len(all.each) < maxArenas; {
		data := r.read(base, arenaRead)
		bins := findBins(data, base)
		if bins < 0 {
			break
		}
		_, _ = r.digest.Write(data[max(bins+fastbinsAt, 0) : bins+arenaEndAt])
		a := arena{bins: base + uint64(bins), top: at(data, bins+topAt), system: at(data, bins+systemAt), lists: listsOf(data, bins, base)}
		if len(all.each) > 0 {
			a.start = base
		}
		all.each, tops = append(all.each, a), append(tops, a.top+word)
		if base = at(data, bins+nextArenaAt); base%threadHeap >= page || r.glibc.bins-base < page {
			break // the ring has come back to the main arena
		}
	}
	for i, size := range r.readEach(append(tops, r.glibc.mapped), word) {
		if _, _ = r.digest.Write(size.Data); i == len(tops) {
			all.mapped = int64(at(size.Data, 0) % mostHeap)
			break
		}
		a := &all.each[i]
		a.topSize = min(at(size.Data, 0)&^sizeFlags, a.system)
		all.system, all.top = all.system+int64(a.system), all.top+int64(a.topSize)
	}
	return all
}

func listsOf(data []byte, bins int, base uint64) (lists []list) {
	for i := range fastbinCount {
		if first := at(data, bins+fastbinsAt+i*word); first != 0 {
			lists = append(lists, list{next: first, fastSize: uint64(smallestChunk + i*chunkHeader)})
		}
	}
	for i := range binCount {
		head := base + uint64(bins+i*2*word) - chunkHeader
		if first := at(data, bins+i*2*word); first != head {
			lists = append(lists, list{head: head, previous: head, next: first, large: i == 0 || i >= largeBin})
		}
	}
	return lists
}

// countChunks follows the lists of free chunks, which are short unless the heap is in many
// pieces. Then it walks the heap itself, which is quick if the free pieces are large.
func (r *Reader) countChunks(all arenas, allowance time.Duration) Share {
	const bytesPerNanosecond = 2
	walk := time.Duration(all.system/blockSize+1)*r.Prices.Call + time.Duration(all.system/bytesPerNanosecond)
	free, whole := r.followLists(all, 0, min(allowance/4, walk/2))
	// A chunk that is freed meanwhile takes its neighbours off their lists, which still look whole. A walk finds them.
	if whole && !all.share(free).Refills(r.last.Glibc) {
		return all.share(free)
	}
	found, estimate, steady := r.walkHeaps(all, allowance*3/4, !whole)
	if free = max(free, found); !whole {
		free = max(free, estimate)
	}
	if share := all.share(free); !whole && !steady || share.Refills(r.last.Glibc) && all.carved()-r.readArenas().carved() > share.noise() {
		// Neither way could keep up with the process, so the last census is the better guess.
		free = max(free, r.last.Glibc.Held-r.last.Glibc.Live-all.top)
	}
	return all.share(free)
}

// followLists sums the free chunks from a size up, and reports whether it saw them all.
// It takes one step along every list at once.
func (r *Reader) followLists(all arenas, least uint64, allowance time.Duration) (free int64, whole bool) {
	const batch = 256
	var lists []list
	for _, a := range all.each {
		for _, l := range a.lists {
			if least == 0 || l.large {
				lists = append(lists, l)
			}
		}
	}
	var addresses []uint64
	torn := false
	for limit := r.Spent + allowance; len(lists) > 0 && r.Spent < limit && r.err == nil; {
		addresses = addresses[:0]
		for _, l := range lists[:min(len(lists), batch)] {
			addresses = append(addresses, l.next+word)
		}
		going := lists[:0]
		for i, part := range r.readEach(addresses, 3*word) {
			l := lists[i]
			size, goesOn := l.step(part.Data)
			if torn = torn || size == 0 && l.fastSize == 0; size >= least && size <= uint64(all.system) {
				free += int64(size)
			}
			if goesOn {
				going = append(going, l)
			}
		}
		lists = append(going, lists[len(addresses):]...)
	}
	return min(free, all.carved()), len(lists) == 0 && !torn
}

// step takes a chunk's size and two links. A list that has changed under the reader ends there.
func (l *list) step(fields []byte) (size uint64, goesOn bool) {
	chunk, size, forward := l.next, at(fields, 0)&^sizeFlags, at(fields, word)
	if l.fastSize == 0 {
		if at(fields, 2*word) != l.previous {
			return 0, false
		}
		l.previous, l.next = chunk, forward
		return size, forward != l.head
	}
	if size != l.fastSize {
		return 0, false
	}
	// From glibc 2.32 the link is mixed with its own address. A plain one stays nearby.
	if l.next = unmask(forward, chunk); l.next != 0 && (forward == 0 || forward^chunk < l.next^chunk) {
		l.next = forward
	}
	return size, l.next != 0
}

func unmask(link, chunk uint64) uint64 { return link ^ (chunk+chunkHeader)>>12 }
