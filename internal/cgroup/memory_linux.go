package cgroup

import (
	"path"
	"strconv"

	"github.com/sandprof/sandprof/internal/proc"
)

// unlimited is far above any memory, and below version 1's way of saying "no limit".
const unlimited = 1 << 60

// Memory reads a cgroup's memory files. Each method reports whether the figure is known.
type Memory struct {
	group                     Group
	fs                        *proc.FS
	usage, peak, stat, events proc.File
}

// Memory prepares to read the group.
func (g Group) Memory(fs *proc.FS) *Memory {
	names := g.files()
	file := func(name string) proc.File { return fs.File(path.Join(g.Dir, name)) }
	return &Memory{
		group: g, fs: fs,
		usage: file(names.usage), peak: file(names.peak), stat: file("memory.stat"), events: file(names.events),
	}
}

// Name says which version is read.
func (m *Memory) Name() string { return "cgroup v" + strconv.Itoa(m.group.Version) }

// Usage is all that the cgroup is charged for, in bytes.
func (m *Memory) Usage() (int64, bool) { return number(m.usage.Read()) }

// Peak is the highest usage since the cgroup was made.
func (m *Memory) Peak() (int64, bool) { return number(m.peak.Read()) }

// Parts returns the page cache without tmpfs, tmpfs, and the cache that has not been used lately.
func (m *Memory) Parts() (cache, tmpfs, inactive int64, ok bool) {
	text, err := m.stat.Read()
	names := m.group.files()
	cache, ok = proc.Field(text, names.cache)
	tmpfs = proc.FieldOrZero(text, names.shared)
	return max(cache-tmpfs, 0), tmpfs, proc.FieldOrZero(text, names.inactive), ok && err == nil
}

// OOMKills counts the processes that the kernel has killed in the cgroup.
func (m *Memory) OOMKills() (int64, bool) {
	text, _ := m.events.Read()
	return proc.Field(text, "oom_kill")
}

// Limit is the lowest limit on the cgroup and those above it, or 0 if there is none.
func (m *Memory) Limit() int64 {
	lowest := int64(unlimited)
	if text, err := m.stat.Read(); err == nil {
		if limit, ok := proc.Field(text, "hierarchical_memory_limit"); ok {
			lowest = min(lowest, limit)
		}
	}
	for dir := m.group.Dir; len(dir) >= len(m.group.Mount) && dir != "/"; dir = path.Dir(dir) {
		if limit, ok := number(m.fs.Read(path.Join(dir, m.group.files().limit))); ok {
			lowest = min(lowest, limit)
		}
	}
	if lowest == unlimited {
		return 0
	}
	return lowest
}

func number(text []byte, err error) (int64, bool) {
	if err != nil {
		return 0, false
	}
	return proc.Number(text)
}
