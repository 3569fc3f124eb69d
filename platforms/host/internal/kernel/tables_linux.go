package kernel

import (
	"errors"

	"github.com/cilium/ebpf"
)

// limits are the sizes of the tables, which the kernel allocates at once.
type limits struct{ accounts, processes, waits uint32 }

// gVisor has a host process for each of a guest's, so a sandbox may have dozens.
var defaultLimits = limits{accounts: 4096, processes: 65536, waits: 16384}

// tables are shared with the programs. An account's number is never used again, so whatever still
// names one that was forgotten counts for nobody.
type tables struct {
	// accounts holds a tally by account.
	accounts *ebpf.Map
	// processes holds an account by process id.
	processes *ebpf.Map
	// waits holds a wait by the address of a task, only while it is on a run queue.
	waits *ebpf.Map
}

type (
	tally struct{ Syscalls, Delay, Missed int64 }
	wait  struct{ Account, Since uint64 }
)

// Offsets in a tally and in a wait.
const (
	tallySyscalls, tallyDelay, tallyMissed = 0, 8, 16
	waitAccount, waitSince                 = 0, 8
)

func (t *tables) create(most limits) (err error) {
	table := func(name string, key, value, entries uint32) (m *ebpf.Map) {
		if err == nil {
			m, err = ebpf.NewMap(&ebpf.MapSpec{Name: name, Type: ebpf.Hash, KeySize: key, ValueSize: value, MaxEntries: entries})
		}
		return m
	}
	t.accounts = table("sandprof_tally", 8, 24, most.accounts)
	t.processes = table("sandprof_procs", 4, 8, most.processes)
	t.waits = table("sandprof_waits", 8, 16, most.waits)
	return err
}

func (t *tables) close() error {
	return errors.Join(t.accounts.Close(), t.processes.Close(), t.waits.Close())
}

// sweep deletes the entries whose values match. It reads in batches, since a walk by key
// starts over each time that a program deletes the entry at which it stands.
func sweep[K, V any](table *ebpf.Map, matches func(V) bool) {
	const batch = 1024
	keys, values := make([]K, batch), make([]V, batch)
	var cursor ebpf.MapBatchCursor
	for {
		n, err := table.BatchLookup(&cursor, keys, values, nil)
		for i := range n {
			if matches(values[i]) {
				_ = table.Delete(keys[i]) // a program may have been first
			}
		}
		if err != nil {
			return
		}
	}
}
