package supervise

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// exitThread is a signal handler that ends the thread that it runs on.
func exitThread() //nolint:unused // named in assembly

func exitThreadAddress() uintptr

// endOtherThreads leaves the calling thread alone in the process. A thread may
// be starting another, so it looks again until there is none. It fails under an
// emulator such as qemu-user, whose own threads never end.
//
//go:nosplit
//go:norace
func endOtherThreads(s *state, taskFolder int32) (alone bool) {
	const patience = 200 * time.Millisecond
	// The runtime unblocks SIGPROF in each of its threads, whatever mask it inherited.
	setHandler(unix.SIGPROF, exitThreadAddress())
	for deadline := monotonic() + patience; signalOtherThreads(s, taskFolder); {
		if monotonic() > deadline {
			return false
		}
		s.await(-1, -1, 100*time.Microsecond)
	}
	return true
}

//go:nosplit
//go:norace
func signalOtherThreads(s *state, taskFolder int32) (found bool) {
	const lengthOffset, nameOffset = 16, 19 // in struct linux_dirent64
	_, _ = sys(unix.SYS_LSEEK, uintptr(taskFolder), 0, 0, 0)
	size, _ := sys(unix.SYS_GETDENTS64, uintptr(taskFolder), uintptr(unsafe.Pointer(&s.entries)), uintptr(len(s.entries)), 0)
	for at := 0; at < size; at += int(s.entries[at+lengthOffset]) {
		var tid int32
		for i := at + nameOffset; s.entries[i] >= '0' && s.entries[i] <= '9'; i++ {
			tid = tid*10 + int32(s.entries[i]-'0')
		}
		if tid != 0 && tid != s.supervisor {
			_, _ = sys(unix.SYS_TGKILL, uintptr(s.supervisor), uintptr(tid), uintptr(unix.SIGPROF), 0)
			found = true
		}
	}
	return found
}

const maxDroppable = 64

// span is a range of addresses.
type span struct{ start, end uintptr }

// droppableMemory lists the program's data and the runtime's heap. The first
// stack stays, because ps reads the command line from it.
func droppableMemory() ([]span, error) {
	maps, err := os.ReadFile("/proc/self/maps")
	if err != nil {
		return nil, fmt.Errorf("listing memory: %w", err)
	}
	var spans []span
	for line := range strings.Lines(string(maps)) {
		addresses, rest, _ := strings.Cut(line, " ")
		if !strings.HasPrefix(rest, "rw-p") || strings.Contains(rest, "[stack]") {
			continue
		}
		from, to, _ := strings.Cut(addresses, "-")
		start, startErr := strconv.ParseUint(from, 16, 64)
		end, endErr := strconv.ParseUint(to, 16, 64)
		if startErr == nil && endErr == nil {
			spans = append(spans, span{uintptr(start), uintptr(end)})
		}
	}
	return spans, nil
}

// dropMemory gives back all but the state and the running stack. From here on,
// no global variable and nothing on Go's heap may be used.
//
//go:nosplit
//go:norace
func dropMemory(s *state) {
	// Nosplit frames add up to less than stackReach. The pages of arm64 can be 64 KiB.
	const stackReach, largestPage = 2 << 10, 64 << 10
	here := uintptr(unsafe.Pointer(&s))
	keepStart := (here - stackReach) &^ (largestPage - 1)
	keepEnd := (here + stackReach + largestPage - 1) &^ (largestPage - 1)
	for i := range s.droppable {
		start, end := s.droppable[i].start, s.droppable[i].end
		discard(start, min(end, keepStart))
		discard(max(start, keepEnd), end)
	}
}

//go:nosplit
//go:norace
func discard(start, end uintptr) {
	if start < end {
		_, _ = sys(unix.SYS_MADVISE, start, end-start, unix.MADV_DONTNEED, 0)
	}
}
