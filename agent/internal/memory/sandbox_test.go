package memory

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandprof/sandprof/internal/proc"
	"github.com/sandprof/sandprof/platforms"
)

const (
	mebibyte = 1 << 20
	pid      = 7
	// The host has 64 GiB, and uses 40.
	hostMeminfo = "MemTotal: 67108864 kB\nMemFree: 25165824 kB\nBuffers: 1024 kB\nCached: 10240 kB\nShmem: 2048 kB\nInactive(file): 4096 kB\n"
)

// lay writes files under a fresh folder. "$ROOT" in them stands for it, and "N MiB" for a number of bytes.
func lay(t *testing.T, layers ...map[string]string) *proc.FS {
	t.Helper()
	root := t.TempDir()
	for _, files := range append([]map[string]string{{"proc/meminfo": hostMeminfo}}, layers...) {
		for name, text := range files {
			for _, size := range []int{700, 600, 512, 500, 450, 300, 100, 20} {
				text = strings.ReplaceAll(text, fmt.Sprintf("%d MiB", size), fmt.Sprint(size*mebibyte))
			}
			path := filepath.Join(root, name)
			if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
				t.Fatal(err)
			}
			if err := os.WriteFile(path, []byte(strings.ReplaceAll(text, "$ROOT", root)+"\n"), 0o644); err != nil {
				t.Fatal(err)
			}
		}
	}
	return proc.New(filepath.Join(root, "proc"))
}

// As Docker shows it: the process has the host's path, and that folder is the mount's top.
var version1 = map[string]string{
	"proc/7/cgroup":            "5:cpu:/\n4:memory:/docker/abc\n0::/",
	"proc/7/mountinfo":         "30 20 0:26 / $ROOT/unified rw - cgroup2 none rw\n31 20 0:27 /docker/abc $ROOT/cg ro - cgroup cgroup rw,memory",
	"cg/memory.usage_in_bytes": "600 MiB",
	"cg/memory.limit_in_bytes": "9223372036854771712",
	"cg/memory.stat":           "cache 1\ntotal_rss 100 MiB\ntotal_cache 500 MiB\ntotal_shmem 0\ntotal_inactive_file 450 MiB",
}

var version2 = map[string]string{
	"proc/7/cgroup":           "0::/pod/a",
	"proc/7/mountinfo":        "31 20 0:27 / $ROOT/cg ro - cgroup2 none rw",
	"cg/pod/a/memory.current": "600 MiB",
	"cg/pod/a/memory.max":     "max",
	"cg/pod/a/memory.stat":    "anon 100 MiB\nfile 500 MiB\nfile_mapped 3\nshmem 0\ninactive_file 450 MiB",
	"cg/pod/b/memory.current": "300 MiB",
	"cg/pod/c/cgroup.procs":   "",
	"cg/pod/memory.current":   "700 MiB",
}

func TestSandboxMemory(t *testing.T) {
	type figures struct {
		source                                 string
		usage, cache, tmpfs, workingSet, limit int64
	}
	type files = map[string]string
	for name, c := range map[string]struct {
		tier         platforms.Tier
		base, change files
		want         figures
	}{
		"v1":           {platforms.Container, version1, nil, figures{"cgroup v1", 600, 500, 0, 150, 0}},
		"v2":           {platforms.Container, version2, nil, figures{"cgroup v2", 600, 500, 0, 150, 0}},
		"v1 limited":   {platforms.Container, version1, files{"cg/memory.limit_in_bytes": "512 MiB"}, figures{"cgroup v1", 600, 500, 0, 150, 512}},
		"v2 pod limit": {platforms.Container, version2, files{"cg/pod/memory.max": "512 MiB"}, figures{"cgroup v2", 600, 500, 0, 150, 512}},
		"a neighbour":  {platforms.Container, version2, files{"proc/7/cgroup": "0::/pod/b"}, figures{source: "cgroup v2", usage: 300}},
		"uncounted":    {platforms.Container, version2, files{"proc/7/cgroup": "0::/pod/c"}, figures{source: "cgroup v2", usage: 700}},
		"tmpfs": {
			platforms.Container, version2, files{"cg/pod/a/memory.stat": "file 500 MiB\nshmem 20 MiB\ninactive_file 450 MiB"},
			figures{"cgroup v2", 600, 480, 20, 150, 0},
		},
		"stale parts":     {platforms.Container, version1, files{"cg/memory.usage_in_bytes": "100 MiB"}, figures{"cgroup v1", 100, 100, 0, 0, 0}},
		"no cgroup":       {platforms.Container, nil, nil, figures{}},
		"the host's root": {platforms.Container, version1, files{"cg/release_agent": ""}, figures{}},
		"a whole machine": {platforms.None, version1, files{"cg/release_agent": ""}, figures{"meminfo", 40 << 10, 9, 2, 40<<10 - 4, 0}},
		"gVisor with one": {platforms.GVisor, version1, files{"cg/memory.limit_in_bytes": "512 MiB"}, figures{"meminfo", 40 << 10, 9, 2, 40<<10 - 4, 512}},
	} {
		meter := newSandboxMeter(FindSandbox(lay(t, c.base, c.change), c.tier, pid, pid))
		var r Reading
		meter.update(0, true, true, &r)
		got := figures{
			r.Sandbox.Source, r.Sandbox.Value / mebibyte, r.Cache.Value / mebibyte,
			r.Tmpfs.Value / mebibyte, r.WorkingSet.Value / mebibyte, meter.limit / mebibyte,
		}
		if got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestKillsAreCountedInEachSource(t *testing.T) {
	for name, fs := range map[string]*proc.FS{
		"v1":      lay(t, version1, map[string]string{"cg/memory.oom_control": "oom_kill_disable 0\nunder_oom 0\noom_kill 3"}),
		"v2":      lay(t, version2, map[string]string{"cg/pod/a/memory.events": "oom 9\noom_kill 3\noom_group_kill 0"}),
		"machine": lay(t, map[string]string{"proc/vmstat": "pgfault 5\noom_kill 3"}),
	} {
		if count, ok := FindSandbox(fs, platforms.None, pid, pid).OOMKills(); count != 3 || !ok {
			t.Errorf("%s: %d kills, %v", name, count, ok)
		}
	}
}
