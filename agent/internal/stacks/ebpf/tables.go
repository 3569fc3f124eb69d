package ebpf

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// depth is the most frames that a Stack holds. With more, it would not fit on a program's own stack.
	depth = 57
	// MostWaiting is how many threads can be waiting at once.
	MostWaiting = 512
)

// Stack is what the kernel counts by. Its ids are of the agent's PID namespace.
type Stack struct {
	TID, PID uint32
	// Waited is 1 for a wait, and 0 for samples.
	Waited uint64
	// Link is where a function that has no frame keeps its return address, which Chain then lacks. It is 0 for a wait.
	Link uint64
	walk [depth]uint64
}

// Chain is the walk of the frame pointers, innermost first. Whole means that it was not cut short.
func (s *Stack) Chain() (chain []uint64, whole bool) {
	chain = s.walk[:]
	if chain[0] == 1<<64+unix.PERF_CONTEXT_USER { // Some kernels leave perf's marker in.
		chain = chain[1:]
	}
	if end := slices.Index(chain, 0); end >= 0 {
		return chain[:end], true
	}
	return chain, false
}

// Tally sums the samples or waits of a Stack.
type Tally struct {
	Count int64
	Time  time.Duration
	// First is when the first was counted, by the kernel's own CLOCK_MONOTONIC.
	First time.Duration
}

// Usage is the CPU of those threads of a process that have exited, and were followed from their birth.
type Usage struct {
	CPU     time.Duration
	Threads int64
}

type (
	// settings thin the samples: from one that is counted to the next are Least, and fewer than Spread more.
	// Waits have been reported up to Horizon.
	settings struct {
		Least, Spread   int64
		Weight, Horizon time.Duration
	}
	wait struct {
		Since time.Duration
		Stack Stack
	}
)

// Sizes and offsets, for the programs. A task's entry has its CPU, and its process once it has begun to exit.
const (
	stackBytes                                                 = 24 + 8*depth
	tallyCount, tallyTime, tallyFirst                          = 0, 8, 16
	usageCPU, usageThreads                                     = 0, 8
	taskCPU, taskProcess                                       = 0, 8
	settingLeast, settingSpread, settingWeight, settingHorizon = 0, 8, 16, 24
	waitSince, waitStack                                       = 0, 8
)

// tables are shared with the programs. Tasks go by their addresses, since without BTF no field of theirs can be found.
type tables struct {
	settings table[uint32, settings]
	// trusted has, by pid, the number of samples to go until one is counted.
	trusted table[uint32, int64]
	tallies table[Stack, Tally]
	// followed has the pids of the processes that are older than the programs, and tasks all that descend from them.
	followed table[uint32, int64]
	tasks    table[uint64, [2]uint64]
	usages   table[uint32, Usage]
	waits    table[uint64, wait]

	created []anyTable
	held    int64
}

type anyTable interface {
	create(kind uint32, name string, entries uint32) (int64, error)
	Close()
}

func (t *tables) create() error {
	const array, hash = unix.BPF_MAP_TYPE_ARRAY, unix.BPF_MAP_TYPE_HASH
	for _, each := range []struct {
		anyTable
		kind    uint32
		name    string
		entries uint32
	}{
		{&t.settings, array, "set", 1}, {&t.trusted, hash, "trust", 256}, {&t.tallies, hash, "tally", 1024},
		{&t.followed, hash, "follow", 1024}, {&t.tasks, hash, "task", 4096}, {&t.usages, hash, "usage", 2048},
		{&t.waits, hash, "wait", MostWaiting},
	} {
		held, err := each.create(each.kind, each.name, each.entries)
		if err != nil {
			return err
		}
		t.created, t.held = append(t.created, each.anyTable), t.held+held
	}
	// A kernel that cannot give a batch would count what could never be read.
	return t.tallies.drain(func(*Stack, *Tally) {})
}
