package heap

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sandprof/sandprof/agent/internal/remote"
	"github.com/sandprof/sandprof/internal/proc"
	"github.com/sandprof/sandprof/internal/rig"
)

const mebibyte = 1 << 20

var (
	native = Prices{Call: 2 * time.Microsecond, Part: 400 * time.Nanosecond}
	gVisor = Prices{Call: 50 * time.Microsecond}
)

// unbatched is a kernel without process_vm_readv, as far as prices go.
type unbatched struct{ remote.Memory }

func (unbatched) Batches() bool { return false }

// start runs a program until it has printed what its allocator holds and has in use.
func start(t *testing.T, prices Prices, argv ...string) (*Reader, Share) {
	t.Helper()
	r, truth, _ := startForOrders(t, prices, argv...)
	return r, truth
}

// startForOrders also returns a function that sends the program a byte, and waits for its next count.
func startForOrders(t *testing.T, prices Prices, argv ...string) (*Reader, Share, func(order byte)) {
	t.Helper()
	cmd := exec.Command(argv[0], argv[1:]...)
	stdin, _ := cmd.StdinPipe()
	stdout, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = stdin.Close(), cmd.Wait() })
	lines := bufio.NewReader(stdout)
	count := func() (truth Share) {
		if _, err := fmt.Fscanln(lines, &truth.Held, &truth.Live); err != nil {
			t.Fatal(err)
		}
		return truth
	}
	truth := count()
	open := remote.NewSystem("/proc").Open
	system := &System{Open: open, Mappings: proc.New("/proc").Mappings, Prices: prices}
	if prices == gVisor {
		system.Open = func(pid int) remote.Memory { return unbatched{open(pid)} }
	}
	r := system.Attach(cmd.Process.Pid)
	t.Cleanup(r.Close)
	if err := r.Search(); err != nil {
		t.Fatal(err)
	}
	return r, truth, func(order byte) {
		_, _ = stdin.Write([]byte{order})
		count()
	}
}

func compile(t *testing.T, flags ...string) string {
	program := filepath.Join(t.TempDir(), "fill")
	if output, err := exec.Command(rig.Need(t, "gcc"), append(flags, "-pthread", "-o", program, "testdata/fill.c")...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return program
}

func wantNear(t *testing.T, what string, got, want, slack int64) {
	t.Helper()
	if got < want-slack || got > want+slack {
		t.Errorf("%s is %.1f MiB, want %.1f", what, float64(got)/mebibyte, float64(want)/mebibyte)
	}
}

func TestGlibcAgreesWithItsOwnCount(t *testing.T) {
	dynamic, static := compile(t), compile(t, "-static")
	for _, shape := range []string{
		"1000 1 0", "1000 2 0", "1000 100 0", "60000 3 0", "300000 1 0", "300000 10 0", // the last two are mmapped
		"48 100 0", "48 1 0", // fast bins
		"1000 1 1", "1000 2 1", "1000 100 4", "48 3 2", // a thread's arena spans two heaps
	} {
		t.Run(shape, func(t *testing.T) {
			for program, prices := range map[string]Prices{dynamic: native, static: gVisor} {
				r, truth := start(t, prices, append([]string{program}, strings.Fields(shape)...)...)
				const allowance = 40 * time.Millisecond
				before := r.Spent
				census, err := r.Census(allowance, true)
				if err != nil || census.Pymalloc.Held != 0 {
					t.Fatalf("%+v, %v", census, err)
				}
				wantNear(t, "held", census.Glibc.Held, truth.Held, mebibyte)
				wantNear(t, "live", census.Glibc.Live, truth.Live, 3*mebibyte)
				if cost := r.Spent - before; cost > allowance*5/4 {
					t.Errorf("it cost %v, of %v allowed", cost, allowance)
				}
			}
		})
	}
}

func TestPymallocAgreesWithItsOwnCount(t *testing.T) {
	for _, python := range rig.Pythons(t) {
		t.Run(python.String(), func(t *testing.T) {
			for _, oneIn := range []string{"1", "3", "100"} {
				r, truth := start(t, native, python.Path, "testdata/fill.py", oneIn)
				census, err := r.Census(time.Second, true)
				if err != nil || census.Glibc.Held == 0 {
					t.Fatalf("%+v, %v", census, err)
				}
				if python.FreeThreaded {
					// It uses mimalloc, which must not pass for anything else.
					wantNear(t, "what was recognised", census.Pymalloc.Held+census.Glibc.Held, 0, 16*mebibyte)
					continue
				}
				wantNear(t, "held", census.Pymalloc.Held, 68*mebibyte, 6*mebibyte)
				wantNear(t, "live", census.Pymalloc.Live, truth.Live, 3*mebibyte)
			}
		})
	}
}

func TestOutlineSeesLargeFreePiecesInFewReads(t *testing.T) {
	r, truth := start(t, gVisor, compile(t), "100000", "20", "0")
	before := r.Spent
	outline := r.Outline(Glibc)
	wantNear(t, "live", outline.Live, truth.Live, mebibyte)
	wantNear(t, "held", outline.Held, truth.Held, mebibyte)
	if reads := (r.Spent - before) / gVisor.Call; reads > 70 {
		t.Errorf("it took %d reads", reads)
	}
}

// interrupted lets the process act between two reads.
type interrupted struct {
	remote.Memory
	readsLeft int
	act       func()
}

func (m *interrupted) Read(parts []remote.Part) error {
	if m.readsLeft--; m.readsLeft == 0 {
		m.act()
	}
	return m.Memory.Read(parts)
}

func TestFreeingDuringACensusDoesNotRaiseTheLiveHeap(t *testing.T) {
	program := compile(t)
	for _, threads := range []string{"0", "1"} {
		for _, order := range []byte("pa") {
			for _, reads := range []int{4, 204, 600} {
				r, truth, send := startForOrders(t, native, program, "2000", "100", threads)
				if _, err := r.Census(time.Second, true); err != nil {
					t.Fatal(err)
				}
				memory := &interrupted{r.memory, reads, func() { send(order) }}
				r.memory = memory
				census, err := r.Census(time.Second, true)
				if err != nil || memory.readsLeft > 0 || census.Glibc.Live > truth.Live+3*mebibyte {
					t.Errorf("%s threads, order %c at read %d with %d to go: %+v after %+v, %v", threads, order, reads, memory.readsLeft, census.Glibc, truth, err)
				}
			}
		}
	}
}

func TestFreeChunksThatAreUsedAgainAreLive(t *testing.T) {
	// At low addresses a walk takes some small blocks of zeros for free ones.
	program := compile(t, "-no-pie", "-DFILLING=0")
	for _, shape := range []string{"64 1 0", "2000 1 1"} {
		r, truth, send := startForOrders(t, native, append([]string{program}, strings.Fields(shape)...)...)
		r.last.Glibc = Share{Held: truth.Held, Live: mebibyte}
		r.memory = &interrupted{r.memory, 4, func() { send('l') }} // which moves the top of a thread's heap a little
		census, err := r.Census(time.Second, true)
		if err != nil {
			t.Fatal(err)
		}
		wantNear(t, shape+": live", census.Glibc.Live, truth.Live, mebibyte)
	}
}

// scrambled changes some of the words that are read, as a running process would.
type scrambled struct {
	remote.Memory
	random *rand.Rand
}

func (s scrambled) Read(parts []remote.Part) error {
	err := s.Memory.Read(parts)
	for _, part := range parts {
		for i := 0; i+word <= len(part.Data); i += word {
			if s.random.IntN(400) == 0 {
				le.PutUint64(part.Data[i:], []uint64{0, 1 << 63, s.random.Uint64(), part.Address, 48}[s.random.IntN(5)])
			}
		}
	}
	return err
}

func TestAChangingHeapGivesBoundedFiguresAtABoundedCost(t *testing.T) {
	python, _ := start(t, native, rig.Python(t), "testdata/fill.py", "3")
	threads, _ := start(t, native, compile(t), "1000", "2", "3")
	for _, r := range []*Reader{python, threads} {
		variables := r.pymalloc.variables
		r.memory = scrambled{r.memory, rand.New(rand.NewPCG(1, 2))}
		for range 300 {
			before := r.Spent
			r.pymalloc.variables = variables
			census, _ := r.Census(time.Millisecond, true)
			for _, share := range []Share{census.Pymalloc, census.Glibc} {
				if share.Live < 0 || share.Live > share.Held || r.Spent-before > 5*time.Millisecond {
					t.Fatalf("%+v at a cost of %v", census, r.Spent-before)
				}
			}
		}
	}
}
