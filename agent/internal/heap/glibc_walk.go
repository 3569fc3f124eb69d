package heap

import "time"

// walkHeaps sums the free chunks by going from each chunk to the next. A walk can start
// only where a heap does, so the estimate takes what the allowance does not reach to be like the rest.
// It is not steady if a heap changed under it. Chunks in fast bins are a guess, and are left out unless guessFast is set.
func (r *Reader) walkHeaps(all arenas, allowance time.Duration, guessFast bool) (free, estimate int64, steady bool) {
	limit, left := r.Spent+allowance, all.carved()
	var walked, found, unwalked uint64
	steady = true
	for _, a := range all.each {
		for _, heap := range r.heapsOf(a) {
			size := heap.end - heap.start
			own := r.Spent + time.Duration(float64(limit-r.Spent)*min(float64(size)/float64(max(left, 1)), 1))
			reached, freeInIt := r.walk(heap, own, guessFast)
			steady = steady && (reached > size/2 || r.Spent >= own)
			walked, found, unwalked, left = walked+reached, found+freeInIt, unwalked+size-reached, left-int64(size)
		}
	}
	return int64(found), int64(float64(found) * float64(walked+unwalked) / float64(max(walked, 1))), steady
}

// heapsOf returns the stretches of an arena's chunks, each ending at the header of one that is not counted.
func (r *Reader) heapsOf(a arena) (heaps []span) {
	const maxHeaps = 1024
	aligned := func(address uint64) uint64 { return (address + sizeFlags) &^ sizeFlags }
	if a.start == 0 {
		if start := aligned(a.top + a.topSize - a.system); start < a.top {
			heaps = append(heaps, span{start, a.top})
		}
		return heaps
	}
	// Each heap begins with its arena's address, the heap before it, and its size. The first holds the arena too.
	for base := a.top &^ (threadHeap - 1); base != 0 && len(heaps) < maxHeaps; {
		info := r.read(base, 3*word)
		heap := span{aligned(base + a.start%threadHeap), base + at(info, 2*word) - 2*chunkHeader}
		if base == a.start&^(threadHeap-1) {
			heap.start = aligned(a.bins + arenaEndAt)
		}
		if len(heaps) == 0 {
			heap.end = a.top
		}
		if at(info, 0) != a.start || heap.end-heap.start > threadHeap {
			break
		}
		heaps, base = append(heaps, heap), at(info, word)
	}
	return heaps
}

// walk goes through a heap until a limit of cost, and returns how many bytes it passed and how many of them are free.
func (r *Reader) walk(heap span, limit time.Duration, guessFast bool) (reached, free uint64) {
	const leastRead = 2048
	// A chunk is free if the next one says so.
	var previous uint64
	chunk, size := heap.start, leastRead
	for first := true; chunk <= heap.end && (first || r.Spent < limit); first = false {
		base, chunks := chunk, 0
		block := r.read(base, min(size, int(heap.end-base)+2*chunkHeader))
		for ; chunk <= heap.end && chunk-base+3*word <= uint64(len(block)); chunks++ {
			header := at(block, int(chunk-base)+word)
			if header&previousInUse == 0 {
				free += previous
			}
			if previous = header &^ sizeFlags; chunk == heap.end {
				return chunk - heap.start, free
			}
			if previous < chunkHeader || previous > heap.end-chunk+2*chunkHeader {
				return chunk - heap.start, free // it has changed under the walk, or another user of brk is there
			}
			if link := at(block, int(chunk-base)+2*word); guessFast && previous <= largestFastChunk && inFastBin(link, chunk) {
				free, chunk, previous = free+previous, chunk+previous, 0
			} else {
				chunk += previous
			}
		}
		switch {
		case chunks == 0:
			return chunk - heap.start, free
		case chunk-base > 4*uint64(size):
			size = max(size/2, leastRead)
		default:
			size = min(2*size, blockSize)
		}
	}
	return min(chunk, heap.end) - heap.start, free
}

// inFastBin recognises a small free chunk, which its neighbour still shows as used, by its masked link.
func inFastBin(link, chunk uint64) bool {
	// A plain pointer to another chunk is nearer as it stands.
	next := unmask(link, chunk)
	gap := func(to uint64) uint64 { return max(to, chunk) - min(to, chunk) }
	return next == 0 || next%chunkHeader == 0 && gap(next) < min(1<<30, gap(link))
}
