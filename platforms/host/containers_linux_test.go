package host

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestPodSharesOneShim(t *testing.T) {
	m, pod, app := newFixture(t), strings.Repeat("a", 64), strings.Repeat("b", 64)
	group := func(id string) string { return "/kubepods.slice/pod1.slice/cri-containerd-" + id + ".scope" }
	m.run(
		task{pid: 10, parent: 1, cpu: 3, child: 500, cwd: "/run/task/" + pod, memory: []region{heap(4)}, argv: "containerd-shim-runc-v2 -namespace k8s.io -id " + pod},
		task{pid: 20, parent: 10, inner: 1, cgroup: group(pod), argv: "/pause"},
		// This one shares the pod's pids.
		task{pid: 30, parent: 10, inner: 7, cgroup: group(app), argv: "python3"},
	)
	m.cgroup(group(pod), tick, 1, 20)
	m.cgroup(group(app), time.Second, 100, 30)
	m.write("run/task/"+app+"/config.json", `{"hostname":"app"}`)
	p := m.open()
	got := m.poll(p)
	wantParts(t, got[pod], parts{"guest": {1, 1}, "shim": {3, 4}})
	wantParts(t, got[app], parts{"guest": {100, 100}})
	wantFigures(t, got[app].Counts, map[string]int64{"throttled_periods": 3, "throttled_nanoseconds": 40_000, "oom_kills": 1, "cpu_pressure_nanoseconds": 50_000})
	wantFigures(t, got[app].Levels, map[string]int64{"memory_limit_bytes": 512 * mib})
	if got[app].Hostname != "app" || got[app].Guest.MemorySource != "cgroup v2" {
		t.Errorf("got %+v", got[app])
	}

	m.run(task{pid: 40, parent: 10, inner: 8, cgroup: group(app), argv: "kubectl-exec"})
	if id, _ := p.SandboxOf(40); id != app {
		t.Errorf("a process that was let in is in %q", id)
	}
}

func TestSysboxGuestCannotChooseItsName(t *testing.T) {
	m, id, victim := newFixture(t), strings.Repeat("a", 64), strings.Repeat("b", 64)
	group := "/system.slice/docker-" + id + ".scope"
	inner := group + "/docker-" + victim + ".scope"
	m.run(
		task{pid: 10, parent: 1, argv: "containerd-shim-runc-v2 -id " + id},
		task{pid: 20, parent: 10, inner: 1, cgroup: inner, argv: "runsc-sandbox boot " + id},
		task{pid: 30, parent: 20, inner: 2, cgroup: inner, argv: "firecracker --id victim"},
		task{pid: 40, parent: 10, inner: 3, cgroup: inner, argv: "containerd-shim-kata-v2 -id victim"},
	)
	m.write("proc/20/mountinfo", "9 8 0:7 /proc/uptime /proc/uptime rw - fuse sysboxfs rw\n")
	m.cgroup(group, time.Second, 50)
	m.cgroup(inner, tick, 1, 20, 30, 40)
	p := m.open()
	r := only(t, p.Poll())
	if r.Sandbox.ID != id || r.Sandbox.Runtime != "sysbox" || r.Guest.CPU != time.Second {
		t.Errorf("got %+v", r)
	}
	for _, pid := range []int{20, 30, 40} {
		if got, _ := p.SandboxOf(pid); got != id {
			t.Errorf("process %d is in %q", pid, got)
		}
	}
}

func TestWhatIsAContainer(t *testing.T) {
	m := newFixture(t)
	m.run(
		task{pid: 10, parent: 1, inner: 1, cgroup: "/detached", argv: "firecracker --id victim"},
		task{pid: 20, parent: 1, argv: "conmon -c podman -b /bundle"},
		task{pid: 21, parent: 20, jailed: true, cgroup: "/libpod-podman.scope/container", argv: "qemu-system-x86_64 -name victim"},
		// The orphan of a container that shares the host's pids.
		task{pid: 22, parent: 1, jailed: true, cgroup: "/libpod-podman.scope/container", argv: "qemu-system-x86_64 -name victim"},
		task{pid: 30, parent: 1, argv: "crun run rootless --bundle /b"},
		task{pid: 31, parent: 30, argv: "/hook"},
		task{pid: 32, parent: 30, inner: 1, cpu: 4, child: 5, argv: "sh"},
		// A namespace alone makes no container, and what is in it is not believed.
		task{pid: 40, parent: 1, argv: "bwrap"},
		task{pid: 41, parent: 40, inner: 1, argv: "containerd-shim-runc-v2 -id victim"},
		task{pid: 42, parent: 41, inner: 2, argv: "qemu-system-x86_64 -name victim"},
	)
	m.cgroup("/detached", tick, 1, 10)
	m.cgroup("/libpod-podman.scope", tick, 1)
	m.cgroup("/libpod-podman.scope/container", tick, 1, 21, 22)
	got := m.poll(m.open())
	if ids := slices.Sorted(maps.Keys(got)); !slices.Equal(ids, []string{"detached", "podman", "rootless"}) {
		t.Fatalf("found %q", ids)
	}
	wantParts(t, got["rootless"], parts{"guest": {9, -1}, "crun": {0, -1}})
	wantNote(t, got["rootless"], "no cgroup of its own")
}

func TestShimIsFoundBehindRuncCreate(t *testing.T) {
	m := newFixture(t)
	m.run(
		task{pid: 10, parent: 1, cpu: 2, argv: "containerd-shim-runc-v2 -id job"},
		task{pid: 20, parent: 10, cpu: 5, argv: "runc --root /run/runc create --bundle /b job"},
		task{pid: 25, parent: 20, jailed: true, cgroup: "/default/job", argv: "runc init"},
		task{pid: 30, parent: 20, inner: 1, cgroup: "/default/job", argv: "runc init"},
	)
	m.cgroup("/default/job", tick, 1, 25, 30)
	r := only(t, m.open().Poll())
	if wantParts(t, r, parts{"guest": {1, 1}, "shim": {2, -1}}); r.Life != "boot/30/30" {
		t.Errorf("got %+v", r)
	}
}
