package memory

import (
	"github.com/sandprof/sandprof/internal/cgroup"
	"github.com/sandprof/sandprof/internal/proc"
	"github.com/sandprof/sandprof/platforms"
)

// Sandbox is a source of the sandbox's memory figures, in bytes. Each method
// reports whether its figure is known.
type Sandbox interface {
	Name() string
	Usage() (int64, bool)
	// Peak is the highest usage ever.
	Peak() (int64, bool)
	// Parts returns the page cache without tmpfs, tmpfs, and the cache not used lately.
	Parts() (cache, tmpfs, inactive int64, ok bool)
	OOMKills() (int64, bool)
	// Limit is 0 where there is none.
	Limit() int64
}

// FindSandbox returns the source that describes the sandbox of process pid, or nil if none does.
func FindSandbox(fs *proc.FS, tier platforms.Tier, self, pid int) Sandbox {
	whole := &machine{meminfo: fs.File(fs.Root() + "/meminfo"), vmstat: fs.File(fs.Root() + "/vmstat")}
	group, err := cgroup.Locate(fs.Root(), self, pid)
	switch {
	case tier == platforms.GVisor:
		// Its meminfo is the sandbox's own, and tells more than its cgroup files do.
		if err == nil {
			whole.limit = group.Memory(fs).Limit()
		}
		return whole
	case err == nil:
		return group.Memory(fs)
	case tier == platforms.Container:
		return nil // meminfo is the host's
	default:
		return whole
	}
}

// machine is a sandbox that has a kernel to itself.
type machine struct {
	meminfo, vmstat proc.File
	limit           int64
}

func (m *machine) Name() string { return "meminfo" }

func (m *machine) Usage() (int64, bool) {
	text, _ := m.meminfo.Read()
	total, hasTotal := proc.Field(text, "MemTotal")
	free, hasFree := proc.Field(text, "MemFree")
	return max(total-free, 0), hasTotal && hasFree
}

func (m *machine) Peak() (int64, bool) { return 0, false }

func (m *machine) Parts() (cache, tmpfs, inactive int64, ok bool) {
	text, _ := m.meminfo.Read()
	cache, ok = proc.Field(text, "Cached")
	tmpfs = proc.FieldOrZero(text, "Shmem")
	return max(cache+proc.FieldOrZero(text, "Buffers")-tmpfs, 0), tmpfs, proc.FieldOrZero(text, "Inactive(file)"), ok
}

func (m *machine) OOMKills() (int64, bool) {
	text, _ := m.vmstat.Read()
	return proc.Field(text, "oom_kill")
}

func (m *machine) Limit() int64 { return m.limit }
