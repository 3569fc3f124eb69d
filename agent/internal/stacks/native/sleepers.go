package native

import (
	"bytes"
	"strconv"

	"github.com/sandprof/sandprof/agent/internal/remote"
	"github.com/sandprof/sandprof/internal/rawsys"
	"github.com/sandprof/sandprof/window"
)

const (
	maxSleeperSpaces = 256
	sleeperStack     = 32 << 10
)

// Sleepers implements stacks.Sleepers with /proc/PID/task/TID/syscall, which gives a
// sleeping thread's stack pointer and program counter without waking it.
type Sleepers struct {
	store  *Store
	system *remote.System
	spaces map[int]*Space
	stack  []byte
	pcs    []uint64
}

// Sleepers gives a reader of sleeping threads.
func (s *Store) Sleepers() *Sleepers { return &Sleepers{store: s} }

// Waiting implements stacks.Sleepers.
func (s *Sleepers) Waiting(pid, tid int, buffer []*window.Frame) []*window.Frame {
	var snapshot Snapshot
	if !s.take(pid, tid, &snapshot) {
		return buffer
	}
	space := s.spaces[pid]
	if space == nil {
		if len(s.spaces) >= maxSleeperSpaces {
			clear(s.spaces)
		}
		space = s.store.Open(pid)
		s.spaces[pid] = space
	}
	var whole bool
	s.pcs, whole = space.Unwind(&snapshot, s.pcs[:0])
	return space.Name(s.pcs, whole, buffer)
}

// Forget implements stacks.Sleepers.
func (s *Sleepers) Forget(pid int) {
	if space := s.spaces[pid]; space != nil {
		space.Close()
		delete(s.spaces, pid)
	}
}

func (s *Sleepers) take(pid, tid int, snapshot *Snapshot) bool {
	file, err := rawsys.Open(s.store.pathOf(pid, "task/"+strconv.Itoa(tid)+"/syscall"))
	if err != nil {
		return false
	}
	defer file.Close()
	var before, after [192]byte
	n, _ := file.Pread(before[:], 0)
	sp, ok := parseSystemCall(before[:n], &snapshot.Registers)
	if !ok {
		return false
	}
	if s.system == nil {
		s.system, s.spaces, s.stack = remote.NewSystem(s.store.procRoot), map[int]*Space{}, make([]byte, sleeperStack)
	}
	memory, parts := s.system.Open(pid), []remote.Part{{Address: sp, Data: s.stack}}
	defer memory.Close()
	if memory.Read(parts) != nil {
		return false
	}
	snapshot.Stack = parts[0].Data
	// If it has woken meanwhile, the copy may be of another stack.
	m, _ := file.Pread(after[:], 0)
	return bytes.Equal(before[:n], after[:m])
}

// parseSystemCall reads "NUMBER ARGUMENTS... SP PC". A thread that is on a processor has "running".
func parseSystemCall(line []byte, registers *Registers) (sp uint64, ok bool) {
	count := 0
	for field := range bytes.FieldsSeq(line) {
		value, err := strconv.ParseUint(string(field), 0, 64)
		sp, registers.PC, ok = registers.PC, value, err == nil
		count++
	}
	registers.Set(SP, sp)
	return sp, ok && count >= 3 && registers.PC != 0
}
