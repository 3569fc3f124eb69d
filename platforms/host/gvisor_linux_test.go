package host

import (
	"encoding/json"
	"io"
	"strings"
	"testing"
)

func sentryMemory(guest int64) []region {
	return []region{
		{access: "r-xp", name: "/usr/local/bin/runsc", size: 30, rss: 24, pss: 8},
		heap(6),
		{access: "r--s", name: "/root/usr/bin/python3", size: 8, rss: 6, pss: 3},
		{access: "rw-s", name: "/memfd:runsc-memory (deleted)", size: 1 << 10, rss: guest, pss: guest},
		{access: "rw-s", name: "/memfd:systrap-memory (deleted)", size: 1 << 10, rss: 1, pss: 1},
	}
}

func TestSystrapUnderDocker(t *testing.T) {
	m, id := newFixture(t), strings.Repeat("ab", 32)
	group := "/system.slice/docker-" + id + ".scope"
	sentry := task{pid: 30, parent: 10, inner: 1, cgroup: group, cpu: 40, memory: sentryMemory(1), argv: "runsc-sandbox --root=/run/runsc boot --bundle=/b " + id}
	m.run(
		task{pid: 10, parent: 1, cpu: 2, memory: []region{heap(4)}, argv: "/usr/bin/containerd-shim-runc-v2 -namespace moby -id " + id},
		task{pid: 20, parent: 10, inner: 1, cgroup: group, cpu: 5, memory: []region{heap(5)}, argv: "runsc-gofer --root=/run/runsc gofer --bundle /b"},
		sentry,
		task{pid: 40, parent: 30, inner: 9, cgroup: group, cpu: 1, memory: sentryMemory(3)},
		task{pid: 50, parent: 40, inner: 10, cgroup: group, cpu: 100, memory: sentryMemory(3)},
	)
	m.cgroup(group, 0, 99, 20, 30, 40, 50)
	m.memfd(30, 6, "systrap-memory", 1)
	m.memfd(30, 17, "runsc-memory", 3)
	m.write("run/runsc/"+id+"_sandbox:"+id+".state", `{"spec":{"hostname":"inside"},"sandbox":{"controlSocketPath":"/tmp/control.sock"}}`)
	listener := m.listen("tmp/control.sock")
	go func() {
		for {
			connection, err := listener.Accept()
			if err != nil {
				return
			}
			var call struct{ Method string }
			if json.NewDecoder(connection).Decode(&call) == nil && call.Method == "Metrics.Export" {
				_, _ = io.WriteString(connection, `{"success":true,"err":"","result":{"snapshot":{"data":[
					{"metric":{"name":"unimplemented_syscalls"},"labels":{"sysno":"425"},"val":{"int":3}},
					{"metric":{"name":"unimplemented_syscalls"},"labels":{"sysno":"334"},"val":{"int":4}}]}}}`)
			}
			_ = connection.Close()
		}
	}()

	p := m.open()
	r := only(t, p.Poll())
	wantParts(t, r, parts{"guest": {101, 3}, "Sentry": {40, 14}, "Gofer": {5, 5}, "shim": {2, 4}, "stubs": {0, 1}})
	if r.Sandbox.ID != id || r.Sandbox.Tier != "gvisor" || r.Hostname != "inside" || r.Life != "boot/30/30" || r.Started.UnixMilli() != booted*1000+100 {
		t.Errorf("got %+v", r)
	}
	if r.Counts["unimplemented_syscalls"] != 7 || r.Counts["throttled_periods"] != 3 {
		t.Errorf("got %v", r.Counts)
	}

	// One stub ends after 20 more ticks, and another of 30 comes and goes unseen.
	m.end(50)
	sentry.child, sentry.memory = 150, sentryMemory(5)
	m.run(sentry)
	m.memfd(30, 17, "runsc-memory", 5)
	want := parts{"guest": {151, 5}, "Sentry": {40, 14}, "Gofer": {5, 5}, "shim": {2, 4}, "stubs": {0, 1}}
	wantParts(t, m.poll(p)[id], want)
	wantParts(t, only(t, m.open().Poll()), want)
}

func TestDetachedSentriesFindTheirOwnGofers(t *testing.T) {
	m := newFixture(t)
	m.run(
		task{pid: 10, parent: 1, inner: 1, cpu: 1, argv: "runsc-gofer gofer --bundle /same"},
		task{pid: 20, parent: 1, inner: 1, cpu: 2, argv: "runsc-gofer gofer --bundle /same"},
		task{pid: 30, parent: 1, cpu: 9, argv: "runsc-sandbox --root=/r boot --bundle=/same a"},
		// On the KVM platform the guest runs on the Sentry's threads.
		task{pid: 40, parent: 1, cpu: 90, kvm: 70, argv: "runsc-sandbox --root=/r --platform=kvm boot --bundle=/same b"},
	)
	m.write("r/a_sandbox:a.state", `{"goferPid":20}`)
	m.write("r/b_sandbox:b.state", `{"goferPid":10}`)
	got := m.poll(m.open())
	wantParts(t, got["a"], parts{"guest": {0, -1}, "Sentry": {9, -1}, "Gofer": {2, -1}})
	wantParts(t, got["b"], parts{"guest": {70, -1}, "Sentry": {20, -1}, "Gofer": {1, -1}})
	wantNote(t, got["a"], "does not export its count")
}
