package python

import (
	"runtime"

	"github.com/sandprof/sandprof/agent/internal/remote"
)

// pthreadLayout says where the C libraries of one architecture keep the thread's
// id in the structure that a pthread_t points at.
type pthreadLayout struct {
	// glibc is for versions before 2.34. Later ones export the offset.
	glibc uint64
	// musl is from 1.2.2. Before that the word there is 0, and the id is at oldMusl.
	musl, oldMusl uint64
}

var pthreadLayouts = map[string]pthreadLayout{
	"amd64": {glibc: 720, musl: 48, oldMusl: 56},
	"arm64": {glibc: 208, musl: 32, oldMusl: 56},
}

var hostPthreads = pthreadLayouts[runtime.GOARCH]

// pthreadID returns the kernel's id for a pthread_t, or 0. The offset that
// glibc exported, if it did, settles which library this is.
func pthreadID(snapshot *remote.Snapshot, pthread uint64, offsets pthreadLayout, exported uint64) int {
	id := func(offset uint64) int {
		if data := snapshot.Bytes(pthread+offset, 4); data != nil {
			return int(le.Uint32(data))
		}
		return 0
	}
	if exported != 0 {
		return id(exported)
	}
	words := snapshot.Bytes(pthread, 32)
	if words == nil {
		return 0
	}
	// musl's begins with a pointer to itself. So does glibc's on amd64, but that has
	// another as its third word, where musl has one of the two links of a ring.
	isSelf := func(word int) bool { return le.Uint64(words[8*word:]) == pthread }
	if !isSelf(0) || isSelf(2) && !isSelf(1) && !isSelf(3) {
		return id(offsets.glibc)
	}
	if tid := id(offsets.musl); tid != 0 {
		return tid
	}
	return id(offsets.oldMusl)
}
