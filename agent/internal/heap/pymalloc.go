package heap

import (
	"math/bits"
	"slices"
)

// The layout of pymalloc on 64-bit systems (Include/internal/pycore_obmalloc.h).
const (
	// An entry of the table of arenas: its address, its next uncarved pool, and its free and total pools.
	entrySize, uncarvedAt, freePoolsAt, totalPoolsAt = 48, 8, 16, 20
	// The table starts with firstEntries, and doubles.
	firstEntries, mostEntries = 16, 1 << 16
	// A pool's header: its blocks in use, its size class, and the offset of its last block.
	poolHeader, classAt, lastOffsetAt = 48, 36, 44
	classStep                         = 16
	// Pools are 16 KiB from Python 3.10, and 4 KiB before.
	largePool, smallPool = 16 << 10, 4 << 10
)

// pymalloc is where the variables are that point to the table of arenas. Several
// may do so when it is found, and only one of them for good.
type pymalloc struct{ variables []uint64 }

// pools is one reading of the table.
type pools struct {
	size int64
	// carved counts the pools that were ever used, and used those that are now.
	carved, used int64
	// arenas has each one's carved part.
	arenas []span
}

// entries returns the length of the table whose chunk header and first entry are given, or 0 if it is none.
func entries(data []byte) int {
	header := at(data, 0)
	slack := uint64(smallestChunk)
	if header&isMapped != 0 {
		slack = page
	}
	count := uint64(1) << max(bits.Len64(header/entrySize)-1, 0)
	if count < firstEntries || count > mostEntries || header&^sizeFlags-count*entrySize > slack || len(data) < word+entrySize {
		return 0
	}
	if _, _, ok := readEntry(data[word:], largePool); ok {
		return int(count)
	}
	if _, _, ok := readEntry(data[word:], smallPool); ok {
		return int(count)
	}
	return 0
}

// readEntry returns an arena's carved part and its pools in use.
func readEntry(entry []byte, poolSize uint64) (carved span, used uint64, ok bool) {
	const fewestPools, mostPools = 63, 128
	address, total, free := at(entry, 0), uint64(le.Uint32(entry[totalPoolsAt:])), uint64(le.Uint32(entry[freePoolsAt:]))
	carved = span{(address + poolSize - 1) &^ (poolSize - 1), at(entry, uncarvedAt)}
	size := carved.end - carved.start
	ok = address != 0 && address%page == 0 && total >= fewestPools && total <= mostPools && free <= total &&
		size%poolSize == 0 && size <= total*poolSize && total-free <= size/poolSize
	return carved, total - free, ok
}

// findPymalloc looks through an interpreter's data for a pointer to its table of arenas. That is most often zeroed data, which comes last.
func (r *Reader) findPymalloc(data []span) {
	const batch, mostTried = 256, 4096
	tried := map[uint64]bool{}
	for _, segment := range slices.Backward(data) {
		for base := segment.start; base < segment.end && len(tried) < mostTried && r.err == nil; base += blockSize {
			variables := map[uint64][]uint64{}
			var candidates []uint64
			block := r.read(base, int(segment.end-base))
			for i := 0; i < len(block); i += word {
				pointer := at(block, i)
				if !r.mayBeChunk(pointer) {
					continue
				}
				if variables[pointer] = append(variables[pointer], base+uint64(i)); !tried[pointer] {
					tried[pointer], candidates = true, append(candidates, pointer-word)
				}
			}
			for some := range slices.Chunk(candidates, batch) {
				for _, part := range r.readEach(some, word+entrySize) {
					if entries(part.Data) > 0 {
						r.pymalloc.variables = variables[part.Address+word]
						return
					}
				}
			}
		}
	}
}

// mayBeChunk passes pointers into the main heap and to mmapped chunks. One that
// another thread's arena holds is passed if it is near that arena's start.
func (r *Reader) mayBeChunk(pointer uint64) bool {
	return pointer%chunkHeader == 0 && pointer < mostHeap &&
		(pointer >= r.brk.start && pointer < r.brk.end || pointer > r.brk.end && (pointer%page == chunkHeader || pointer%threadHeap < 1<<20))
}

func (r *Reader) readPools() (all pools) {
	for _, variable := range r.pymalloc.variables {
		table := at(r.read(variable, word), 0)
		count := entries(r.read(table-word, word+entrySize))
		if count == 0 {
			continue
		}
		all.size = r.poolSize(at(r.read(table, word), 0))
		const perBlock = blockSize / entrySize
		for first := 0; first < count; first += perBlock {
			block := r.read(table+uint64(first*entrySize), min(count-first, perBlock)*entrySize)
			_, _ = r.digest.Write(block)
			for ; len(block) >= entrySize; block = block[entrySize:] {
				if carved, used, ok := readEntry(block, uint64(all.size)); ok {
					all.arenas = append(all.arenas, carved)
					all.carved, all.used = all.carved+int64(carved.end-carved.start)/all.size, all.used+int64(used)
				}
			}
		}
		return all
	}
	r.pymalloc.variables = nil // it is for Search to find again
	return all
}

// poolSize is told by any pool: its last block ends where it does.
func (r *Reader) poolSize(arena uint64) int64 {
	if _, ok := liveInPool(r.read(arena, poolHeader), smallPool); ok {
		return smallPool
	}
	return largePool
}

func liveInPool(header []byte, poolSize int64) (live int64, ok bool) {
	if len(header) < poolHeader {
		return 0, false
	}
	block := (int64(le.Uint32(header[classAt:])) + 1) * classStep
	live = int64(le.Uint32(header)) * block
	return live, int64(le.Uint32(header[lastOffsetAt:]))+block == poolSize && live < poolSize
}

// samplePools reads how full some of the pools are. The table has said how many are in use at all.
func (r *Reader) samplePools(all pools) Share {
	samples := int64(256)
	if !r.memory.Batches() {
		samples /= 2
	}
	samples = min(samples, all.carved)
	var addresses []uint64
	arenas, passed := all.arenas, int64(0)
	for i := range samples {
		// One from each equal stretch, at a place that keeps out of step with any pattern.
		first, next := i*all.carved/samples, (i+1)*all.carved/samples
		pool := first + int64(uint64(i)*0x9e3779b97f4a7c15>>33)%(next-first)
		for (pool-passed)*all.size >= int64(arenas[0].end-arenas[0].start) {
			passed, arenas = passed+int64(arenas[0].end-arenas[0].start)/all.size, arenas[1:]
		}
		addresses = append(addresses, arenas[0].start+uint64((pool-passed)*all.size))
	}
	var live, used int64
	for _, part := range r.readEach(addresses, poolHeader) {
		if inIt, ok := liveInPool(part.Data, all.size); ok && inIt > 0 {
			live, used = live+inIt, used+1
		}
	}
	share := Share{Held: all.carved * all.size, Live: all.used * all.size / 2}
	if used > 0 {
		share.Live = all.used * live / used
	}
	return share
}
