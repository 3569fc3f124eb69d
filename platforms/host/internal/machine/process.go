package machine

import (
	"bytes"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandprof/sandprof/internal/proc"
)

// Process is what a stat file says.
type Process struct {
	PID, Parent, Threads int
	Name                 string
	Kernel, Dead         bool
	// Started is in ticks since boot, and Image changes with the program.
	Started, Image int64
	// ChildCPU is that of the children waited for, and GuestCPU the part of CPU that was spent in KVM's guest mode.
	CPU, ChildCPU, GuestCPU time.Duration
}

// Process reads a process's stat file.
func (v *View) Process(pid int) (Process, error) {
	var buffer [1024]byte
	text, err := read(v.Path(pid, "stat"), buffer[:])
	if err != nil {
		return Process{}, err
	}
	return parseProcess(pid, text)
}

func parseProcess(pid int, text []byte) (Process, error) {
	stat, err := proc.ParseStat(text)
	if err != nil {
		return Process{}, err
	}
	const nameField, guestField = 2, 43
	rest := text[bytes.LastIndexByte(text, ')'):]
	for range guestField - nameField {
		_, rest, _ = bytes.Cut(rest, []byte(" "))
	}
	guest, _ := proc.Number(rest)
	return Process{
		PID: pid, Parent: stat.Parent, Threads: stat.Threads, Name: string(stat.Name), Kernel: stat.KernelThread,
		// A process whose first thread has ended shows as a zombie too.
		Dead:    (stat.State == 'Z' || stat.State == 'X') && stat.Threads <= 1,
		Started: stat.Started, Image: stat.Image,
		CPU: stat.CPU, ChildCPU: stat.ChildCPU, GuestCPU: time.Duration(guest) * proc.Tick,
	}, nil
}

// CPU is that of all the threads that a process has had. It is false if there is no such process.
func (v *View) CPU(pid int) (time.Duration, bool) {
	if !v.Live {
		process, err := v.Process(pid)
		return process.CPU, err == nil
	}
	const schedulerClock = 2 // as clock_getcpuclockid(3) makes the id
	var spent unix.Timespec
	err := unix.ClockGettime(int32(^pid<<3|schedulerClock), &spent)
	return time.Duration(spent.Nano()), err == nil
}

// ThreadCPU is that of the calling thread.
func ThreadCPU() time.Duration {
	var spent unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &spent) // It cannot fail.
	return time.Duration(spent.Nano())
}

// Argv returns a process's arguments. The kernel reads them under a lock that a process stuck in
// a page fault holds, so they are given up on after a while.
func (v *View) Argv(pid int) (argv []string, stuck bool) {
	const longest, patience = 64 << 10, 2 * time.Second
	done := make(chan string, 1)
	go func() {
		var buffer [2048]byte
		text, _ := read(v.Path(pid, "cmdline"), buffer[:])
		if len(text) == len(buffer) {
			text, _ = read(v.Path(pid, "cmdline"), make([]byte, longest))
		}
		done <- string(text)
	}()
	select {
	case text := <-done:
		return strings.Split(strings.TrimRight(text, "\x00"), "\x00"), false
	case <-time.After(patience):
		return nil, true
	}
}

// Depth counts the PID namespaces that a process is in, and tells whether it is the first of the innermost.
func (v *View) Depth(pid int) (depth int, first bool) {
	var buffer [4096]byte
	text, _ := read(v.Path(pid, "status"), buffer[:])
	if len(text) == len(buffer) { // A long list of groups comes before.
		text, _ = os.ReadFile(v.Path(pid, "status"))
	}
	id, depth := proc.InnerID(text)
	return depth, id == 1
}

// SameMounts reports whether two processes are known to share a mount namespace.
func (v *View) SameMounts(a, b int) bool {
	first, err := os.Readlink(v.Path(a, "ns/mnt"))
	second, _ := os.Readlink(v.Path(b, "ns/mnt"))
	return err == nil && first == second
}

// Mounts reports whether a process's first mounts include one from a source.
func (v *View) Mounts(pid int, source string) bool {
	text, _ := read(v.Path(pid, "mountinfo"), make([]byte, 16<<10))
	return bytes.Contains(text, []byte(" "+source+" "))
}

func (v *View) threadPath(pid, tid int, name string) string {
	return v.Path(pid, "task/"+strconv.Itoa(tid)+"/"+name)
}

// ThreadName is empty if the thread has ended.
func (v *View) ThreadName(pid, tid int) string {
	var buffer [64]byte
	text, _ := read(v.threadPath(pid, tid, "comm"), buffer[:])
	return string(bytes.TrimSuffix(text, []byte("\n")))
}

// ThreadTimes returns how long a thread has run, and how long it has waited to, or -1 where the kernel does not tell.
func (v *View) ThreadTimes(pid, tid int) (ran, waited time.Duration, ok bool) {
	var buffer [1024]byte
	text, _ := read(v.threadPath(pid, tid, "schedstat"), buffer[:])
	if first, _ := proc.Number(text); first > 0 {
		_, rest, _ := bytes.Cut(text, []byte(" "))
		second, _ := proc.Number(rest)
		return time.Duration(first), time.Duration(second), true
	}
	text, _ = read(v.threadPath(pid, tid, "stat"), buffer[:])
	stat, err := proc.ParseStat(text)
	return stat.CPU, -1, err == nil
}

// Resident is a process's resident memory in bytes. Backed is what files and shared memory hold.
type Resident struct{ Anonymous, Backed int64 }

// Resident costs the same at any size, unlike Mappings.
func (v *View) Resident(pid int) (Resident, bool) {
	var buffer [128]byte
	text, _ := read(v.Path(pid, "statm"), buffer[:])
	var pages [3]int64 // mapped, resident, backed
	for i := range pages {
		pages[i], _ = proc.Number(text)
		_, text, _ = bytes.Cut(text, []byte(" "))
	}
	size := int64(os.Getpagesize())
	return Resident{Anonymous: (pages[1] - pages[2]) * size, Backed: pages[2] * size}, pages[0] > 0
}

// Memfds returns the paths of a process's memory files that have the names, by name.
func (v *View) Memfds(pid int, names ...string) map[string]string {
	// They are made as the process starts, so there is no need to go through all that a busy one holds.
	const mostDescriptors, longestGap = 1024, 64
	found := map[string]string{}
	for fd, last := 0, 0; fd < mostDescriptors && fd-last < longestGap && len(found) < len(names); fd++ {
		path := v.Path(pid, "fd/"+strconv.Itoa(fd))
		target, err := os.Readlink(path)
		if err == nil {
			last = fd
		}
		for _, name := range names {
			if found[name] == "" && strings.HasSuffix(target, "/memfd:"+name+" (deleted)") {
				found[name] = path
			}
		}
	}
	return found
}

// Allocated is how many bytes of a file exist.
func Allocated(path string) (int64, bool) {
	const blockSize = 512
	var stat unix.Stat_t
	err := unix.Stat(path, &stat)
	return stat.Blocks * blockSize, err == nil
}
