package machine

import (
	"bytes"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sandprof/sandprof/internal/proc"
)

// Membership is where a process is in the hierarchies that matter here. In version 2 the three are one.
type Membership struct{ Accounting, Limits, Memory Branch }

// Branch is a path in a hierarchy. Controller is empty in version 2.
type Branch struct{ Controller, Path string }

// Membership is empty if the process has ended.
func (v *View) Membership(pid int) (m Membership) {
	process, err := v.fs.Proc(pid)
	if err != nil {
		return m
	}
	groups, _ := process.Cgroups()
	for controller, branch := range map[string]*Branch{"cpuacct": &m.Accounting, "cpu": &m.Limits, "memory": &m.Memory} {
		for _, group := range groups {
			if slices.Contains(group.Controllers, controller) {
				*branch = Branch{controller, group.Path}
			} else if group.HierarchyID == 0 && branch.Controller == "" {
				branch.Path = group.Path
			}
		}
	}
	return m
}

// folder is empty if the branch is not mounted, or is the root, which is the whole machine.
func (v *View) folder(b Branch) string {
	for _, mount := range v.mounts {
		_, named := mount.SuperOptions[b.Controller]
		if !named && (b.Controller != "" || mount.FSType != "cgroup2") {
			continue
		}
		below, inside := strings.CutPrefix(b.Path, strings.TrimSuffix(mount.Root, "/")+"/")
		if inside && below != "" && !strings.HasPrefix(below, "../") {
			return v.root + path.Join(mount.MountPoint, below)
		}
	}
	return ""
}

// Members lists the processes that are in a cgroup itself. It is false if they cannot be told.
func (v *View) Members(b Branch) (pids []int, ok bool) {
	folder := v.folder(b)
	if folder == "" {
		return nil, false
	}
	text, err := os.ReadFile(folder + "/cgroup.procs")
	for word := range bytes.FieldsSeq(text) {
		pid, _ := strconv.Atoi(string(word))
		pids = append(pids, pid)
	}
	return pids, err == nil
}

// Cgroup reads the files of a sandbox's cgroup, in either version.
type Cgroup struct {
	accounting, limits, memory string
	oldAccounting, oldMemory   bool
}

// Cgroup is nil if the membership's CPU cannot be read.
func (v *View) Cgroup(m Membership) *Cgroup {
	c := &Cgroup{
		accounting: v.folder(m.Accounting), limits: v.folder(m.Limits), memory: v.folder(m.Memory),
		oldAccounting: m.Accounting.Controller != "", oldMemory: m.Memory.Controller != "",
	}
	if c.accounting == "" {
		return nil
	}
	return c
}

// file returns a name that cannot be opened if there is no folder.
func file(folder, name string) string {
	if folder == "" {
		return ""
	}
	return folder + "/" + name
}

// CPU is that of every process that has been in the cgroup.
func (c *Cgroup) CPU() (time.Duration, bool) {
	if c.oldAccounting {
		spent, ok := readNumber(file(c.accounting, "cpuacct.usage"))
		return time.Duration(spent), ok
	}
	var buffer [1024]byte
	text, _ := read(file(c.accounting, "cpu.stat"), buffer[:])
	spent, ok := proc.Field(text, "usage_usec")
	return time.Duration(spent) * time.Microsecond, ok
}

// Memory is all that the cgroup is charged for. The kernel charges a shared page to one cgroup only.
func (c *Cgroup) Memory() (size int64, source string) {
	name, source := "memory.current", "cgroup v2"
	if c.oldMemory {
		name, source = "memory.usage_in_bytes", "cgroup v1"
	}
	size, ok := readNumber(file(c.memory, name))
	if !ok {
		return 0, ""
	}
	return size, source
}

// Events gives the counts of throttling, waiting and OOM kills.
func (c *Cgroup) Events(set func(name string, count int64)) {
	var buffer [1024]byte
	field := func(text []byte, key, name string, scale int64) {
		if value, ok := proc.Field(text, key); ok {
			set(name, value*scale)
		}
	}
	text, _ := read(file(c.limits, "cpu.stat"), buffer[:])
	field(text, "nr_throttled", "throttled_periods", 1)
	field(text, "throttled_time", "throttled_nanoseconds", 1)
	field(text, "throttled_usec", "throttled_nanoseconds", 1000)
	events := "memory.events"
	if c.oldMemory {
		events = "memory.oom_control"
	}
	text, _ = read(file(c.memory, events), buffer[:])
	field(text, "oom_kill", "oom_kills", 1)
	if !c.oldAccounting {
		text, _ = read(file(c.accounting, "cpu.pressure"), buffer[:])
		_, total, _ := bytes.Cut(text, []byte("total="))
		if waited, ok := proc.Number(total); ok {
			set("cpu_pressure_nanoseconds", waited*1000)
		}
	}
}

// MemoryLimit is false if the cgroup has none of its own.
func (c *Cgroup) MemoryLimit() (int64, bool) {
	const unlimited = 1 << 60 // below version 1's way of saying so
	name := "memory.max"
	if c.oldMemory {
		name = "memory.limit_in_bytes"
	}
	limit, ok := readNumber(file(c.memory, name))
	return limit, ok && limit < unlimited
}
