package remote

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sandprof/sandprof/agent/internal/stacks"
)

// Random reads of our own memory, with holes in it, give the right bytes whatever the plan was.
func TestSnapshotOfMemoryWithHoles(t *testing.T) {
	const pages = 300
	page := os.Getpagesize()
	region, err := unix.Mmap(-1, 0, pages*page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Munmap(region) })
	_, _ = rand.NewChaCha8([32]byte{}).Read(region)
	// A page past the end of a file keeps its address, and no method can read it.
	empty, err := os.Create(t.TempDir() + "/empty")
	if err != nil {
		t.Fatal(err)
	}
	defer empty.Close()
	const holeEvery = 23
	for i := 0; i < pages; i += holeEvery {
		if _, err := unix.MmapPtr(int(empty.Fd()), 0, unsafe.Pointer(&region[i*page]), uintptr(page), unix.PROT_READ, unix.MAP_SHARED|unix.MAP_FIXED); err != nil {
			t.Fatal(err)
		}
	}
	base := uint64(uintptr(unsafe.Pointer(&region[0])))

	for _, noVectors := range []bool{false, true} {
		system := NewSystem("/proc")
		system.noVectors = noVectors
		memory := system.Open(os.Getpid())
		var snapshot Snapshot
		var plan []Range
		for round := range uint64(60) {
			snapshot.Take(memory, plan)
			random := rand.New(rand.NewPCG(round/3, 0))
			for range random.IntN(600) {
				size := 1 + random.IntN(1<<random.IntN(17))
				start := random.IntN(len(region) - size)
				want := region[start : start+size]
				if first := start / page; first%holeEvery == 0 || first/holeEvery != (start+size-1)/page/holeEvery {
					want = nil
				}
				if got := snapshot.Bytes(base+uint64(start), uint64(size)); !bytes.Equal(got, want) {
					t.Fatalf("round %d, batched %t: %d bytes at %d are wrong (%d came)", round, memory.Batches(), size, start, len(got))
				}
			}
			plan = snapshot.Plan(plan)
		}
		memory.Close()
	}
}

func TestErrorsOfTheWholeProcess(t *testing.T) {
	for errno, want := range map[syscall.Errno]error{syscall.ESRCH: stacks.ErrGone, syscall.EPERM: ErrDenied} {
		system := NewSystem(t.TempDir())
		system.ReadVectors = func(int, []unix.Iovec, []unix.RemoteIovec) (int, syscall.Errno) { return 0, errno }
		var snapshot Snapshot
		snapshot.Take(system.Open(1), []Range{Span(1<<20, 8)})
		if _, ok := snapshot.Word(1 << 20); ok || !errors.Is(snapshot.Err(), want) {
			t.Errorf("%v: got %v, want %v", errno, snapshot.Err(), want)
		}
	}
}
