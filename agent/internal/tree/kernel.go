package tree

import (
	"bytes"
	"errors"
	"hash/crc32"
	"path"
	"syscall"
	"time"

	"github.com/sandprof/sandprof/internal/proc"
	"github.com/sandprof/sandprof/internal/rawsys"
)

// Kernel is what the tree asks of the system.
type Kernel interface {
	// List and Newest are those of proc.Lister.
	List(first int, pids []int) ([]int, error)
	Newest() int
	// CPU and Stat fail once the process has been reaped.
	CPU(pid int) (time.Duration, error)
	Stat(pid int) (proc.Stat, error)
	// Forget releases whatever Stat keeps for a process.
	Forget(pid int)
	// Program names the program of a process that the kernel calls name.
	Program(pid int, name string) string
	// Fingerprint stands in for a missing Stat.Image. It is 0 if it is unknown, or the process is no longer called name.
	Fingerprint(pid int, name string) uint32
	// HasVariable reports whether a process started with an entry in its environment.
	HasVariable(pid int, entry string) bool
}

// Live is the running system.
type Live struct {
	*proc.Lister
	fs    *proc.FS
	stats map[int]*proc.File
}

// NewLive reads the system through fs.
func NewLive(fs *proc.FS) (*Live, error) {
	lister, err := fs.Lister()
	return &Live{Lister: lister, fs: fs, stats: map[int]*proc.File{}}, err
}

// CPU implements Kernel. It falls back on stat's coarser figure where CPU clocks are forbidden.
func (l *Live) CPU(pid int) (time.Duration, error) {
	used, err := rawsys.ProcessCPU(pid)
	if err == nil || errors.Is(err, syscall.EINVAL) {
		return used, err
	}
	stat, err := l.Stat(pid)
	return stat.CPU, err
}

// Stat implements Kernel.
func (l *Live) Stat(pid int) (proc.Stat, error) {
	file, ok := l.stats[pid]
	if !ok {
		file = new(l.fs.File(l.fs.Path(pid, "stat")))
		l.stats[pid] = file
	}
	return file.Stat()
}

// Forget implements Kernel.
func (l *Live) Forget(pid int) {
	if file, ok := l.stats[pid]; ok {
		file.Close()
		delete(l.stats, pid)
	}
}

// Program implements Kernel. The kernel cuts names short; the rest is in the
// command line, as its first word or, for a script, one of the next.
func (l *Live) Program(pid int, name string) string {
	if len(name) < KernelNameLength {
		return name
	}
	line, _ := l.fs.Read(l.fs.Path(pid, "cmdline"))
	words := bytes.SplitN(line, []byte{0}, 4)
	for _, word := range words[:min(len(words), 3)] {
		// A title with spaces in it may hold arguments, which stay in the sandbox.
		base := path.Base(string(word))
		if len(base) >= len(name) && base[:len(name)] == name && len(base) <= LongestName && !bytes.ContainsRune(word, ' ') {
			return base
		}
	}
	return name
}

// Fingerprint implements Kernel. The auxiliary vector holds addresses that each exec draws anew.
func (l *Live) Fingerprint(pid int, name string) uint32 {
	vector, _ := l.fs.Read(l.fs.Path(pid, "auxv"))
	sum := crc32.ChecksumIEEE(vector)
	// After an exec since name was read, the next name would pass for a title.
	if stat, err := l.Stat(pid); err != nil || string(stat.Name) != name {
		return 0
	}
	return sum
}

// HasVariable implements Kernel.
func (l *Live) HasVariable(pid int, entry string) bool {
	environment, _ := l.fs.Read(l.fs.Path(pid, "environ"))
	return bytes.Contains(environment, []byte(entry+"\x00"))
}
