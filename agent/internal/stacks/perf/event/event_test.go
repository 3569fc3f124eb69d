package event

import (
	"encoding/binary"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandprof/sandprof/agent/internal/stacks/native"
	"github.com/sandprof/sandprof/internal/rig"
)

var sum int

//go:noinline
func spin(cpu time.Duration) {
	var start, now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &start)
	for now.Nano()-start.Nano() < int64(cpu) {
		for i := range 100_000 {
			sum += i * i
		}
		_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &now)
	}
}

func TestShotSamplesOnceForEachArm(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	sampler := Sampler{Period: 500 * time.Microsecond, Stack: StackBytes}
	shot, err := sampler.Shot(unix.Gettid())
	if err != nil {
		rig.Missing(t, "perf events: "+err.Error())
	}
	defer shot.Close()
	var snapshot native.Snapshot
	inSpin := 0
	for round := range 10 { // The ring goes round several times.
		spin(2 * time.Millisecond)
		if _, taken := shot.Read(&snapshot); taken {
			t.Fatalf("round %d: a sample was not asked for", round)
		}
		for range 2 {
			if err := shot.Arm(); err != nil {
				t.Fatal(err)
			}
		}
		record, taken := Record{}, false
		for tries := 0; !taken && tries < 1000; tries++ {
			spin(2 * time.Millisecond)
			record, taken = shot.Read(&snapshot)
		}
		sp, _ := snapshot.Get(native.SP)
		if !taken || record.PID != os.Getpid() || record.TID != unix.Gettid() || sp == 0 || len(snapshot.Stack) == 0 || snapshot.Chain[0] != snapshot.PC {
			t.Fatalf("round %d: taken %v, pid %d, tid %d, sp %#x, chain %x", round, taken, record.PID, record.TID, sp, snapshot.Chain)
		}
		if strings.HasSuffix(runtime.FuncForPC(uintptr(snapshot.PC)).Name(), ".spin") {
			inSpin++
		}
	}
	if inSpin == 0 {
		t.Error("no sample was in spin")
	}
}

func FuzzRing(f *testing.F) {
	for _, kind := range []uint64{unix.PERF_RECORD_SAMPLE, unix.PERF_RECORD_MMAP2, unix.PERF_RECORD_COMM, unix.PERF_RECORD_FORK} {
		seed := binary.NativeEndian.AppendUint64(nil, kind|256<<48)
		for range 31 {
			seed = binary.NativeEndian.AppendUint64(seed, 2)
		}
		f.Add(seed, uint8(50))
	}
	f.Fuzz(func(t *testing.T, data []byte, start uint8) {
		const size = 512
		ring := Ring{data: make([]byte, size), control: &unix.PerfEventMmapPage{}, tail: 8 * uint64(start)}
		data = data[:min(len(data), size)&^7]
		for i, b := range data {
			ring.data[(int(ring.tail)+i)%size] = b
		}
		ring.control.Data_head = ring.tail + uint64(len(data))
		var record Record
		var snapshot native.Snapshot
		for ring.Refresh(); ring.Peek(&record); ring.Skip() {
			record.Snapshot(&snapshot)
			if len(record.Name()) > size || len(record.Mapping().Path) > size || len(snapshot.Stack)+8*len(snapshot.Chain) > size {
				t.Fatal("a record is larger than its ring")
			}
		}
		if ring.tail != ring.head {
			t.Fatal("the ring was not read to its end")
		}
	})
}
