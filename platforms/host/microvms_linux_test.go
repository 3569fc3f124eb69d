package host

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
)

func TestJailedFirecracker(t *testing.T) {
	m := newFixture(t)
	vmm := task{
		pid: 100, parent: 1, inner: 1, cgroup: "/firecracker/vm1", cpu: 100, argv: "/firecracker --id vm1 --start-time-us 1 --metrics-path metrics",
		threads: []thread{{"fc_api", 2}, {"fc_vcpu 0", 50}, {"fc_vcpu 1", 40}},
		// Above 3 GiB its memory is in two pieces.
		memory: []region{heap(3), {access: "rw-p", size: 3072, rss: 60, pss: 60}, {access: "rw-p", size: 1024, rss: 40, pss: 40}},
	}
	run := func() {
		m.run(vmm)
		m.link("proc/100/root", m.root+"/jail")
	}
	run()
	m.run(task{pid: 200, parent: 2, kernel: true, name: "kvm-pit/100", cpu: 1}, task{pid: 201, parent: 1, argv: "vhost-100", cpu: 7})
	m.cgroup("/firecracker/vm1", 0, 0, 100)
	m.serve("jail/run/firecracker.socket", map[string]string{
		"/vm/config":          `{"machine-config":{"mem_size_mib":4096},"metrics":null,"vsock":{"uds_path":"v.sock"},"balloon":{"amount_mib":2,"stats_polling_interval_s":1}}`,
		"/balloon/statistics": `{"target_pages":512,"actual_pages":256,"free_memory":1000,"major_faults":4,"total_memory":18446744073709551615}`,
	})
	line := func(second, read int) string {
		return fmt.Sprintf(`{"utc_timestamp_ms":%d,"block":{"read_bytes":%d},"block_root":{"read_bytes":%[2]d},"net":{"tx_bytes_count":1}}`+"\n", (booted+second)*1000, read)
	}
	metrics := line(-5, 9000) + line(2, 10) + "noise\n" + line(62, 20) + line(122, 40)
	m.write("jail/metrics", metrics[:len(metrics)-9])

	p := m.open()
	r := only(t, p.Poll())
	wantParts(t, r, parts{"guest": {90, 100}, "VMM": {10, 3}, "kernel threads": {1, -1}})
	wantFigures(t, r.Levels, map[string]int64{
		"ram_bytes": 4096 * mib, "balloon_bytes": mib, "balloon_target_bytes": 2 * mib, "guest_free_bytes": 1000, "memory_limit_bytes": 512 * mib,
	})
	if r.Sandbox.ID != "vm1" || r.Sandbox.CPUs != 2 || r.Vsock != m.root+"/proc/100/root/v.sock" || r.Counts["disk_read_bytes"] != 30 || r.Counts[runQueueDelay] != 14_000 {
		t.Errorf("got %+v", r)
	}

	// A vCPU's time outlasts it, and growth is the guest's even before a survey says so.
	vmm.cpu, vmm.threads = 130, []thread{{"fc_api", 2}, {"fc_vcpu 0", 75}}
	vmm.memory[1].rss, vmm.memory[1].pss = 260, 260
	run()
	m.write("jail/metrics", metrics)
	wantParts(t, m.poll(p)["vm1"], parts{"guest": {115, 300}, "VMM": {15, 3}, "kernel threads": {1, -1}})
	m.clock.Add(int64(idleInquiry))
	m.poll(p)
	if r = m.poll(p)["vm1"]; r.Counts["disk_read_bytes"] != 70 || r.Counts["network_sent_bytes"] != 3 {
		t.Errorf("got %v", r.Counts)
	}
}

func TestFirecrackersShareATemplateAndKeepTheirFIFO(t *testing.T) {
	m := newFixture(t)
	for i, id := range []string{"a", "b"} {
		m.run(task{
			pid: 100 * (i + 1), parent: 1, argv: "firecracker --no-api --config-file /vm.json --id " + id,
			memory: []region{
				{access: "r-xp", name: "/usr/bin/firecracker", size: 4, rss: 4, pss: 2},
				{access: "rw-p", name: "/template/memory", at: 1000, size: 60, rss: 60, pss: 30},
				{access: "rw-p", at: 1060, size: 8, rss: 5, pss: 5},
				{access: "rw-p", name: "/template/memory", at: 1068, size: 60, rss: 40, pss: 20},
			},
		})
	}
	m.write("vm.json", `{"vsock":{"uds_path":"/v.sock"},"metrics":{"metrics_path":"/fifo"}}`)
	m.check(syscall.Mkfifo(m.path("fifo"), 0o600))
	fifo, err := os.OpenFile(m.path("fifo"), os.O_RDWR, 0)
	m.check(err)
	defer fifo.Close()
	_, err = fifo.WriteString("{}\n")
	m.check(err)
	got := m.poll(m.open())
	for _, id := range []string{"a", "b"} {
		wantParts(t, got[id], parts{"guest": {0, 55}, "VMM": {0, 2}})
		if wantNote(t, got[id], "FIFO"); got[id].Vsock != m.root+"/v.sock" {
			t.Errorf("got %+v", got[id])
		}
	}
	_, err = fifo.WriteString("end")
	m.check(err)
	left := make([]byte, 16)
	if n, _ := fifo.Read(left); string(left[:n]) != "{}\nend" {
		t.Errorf("the FIFO holds %q", left[:n])
	}
}

var cloudHypervisorAPI = map[string]string{
	"/api/v1/vm.info": `{"state":"Running","memory_actual_size":535822336,
		"config":{"memory":{"size":536870912,"zones":null},"balloon":{"size":1048576},"vsock":{"cid":3,"socket":"/run/v.sock"}}}`,
	"/api/v1/vm.counters": `{"_disk0":{"read_bytes":5,"write_bytes":6,"read_latency_min":18446744073709551615},"_disk1":{"read_bytes":10},"_net2":{"rx_bytes":7,"tx_bytes":8}}`,
}

func TestCloudHypervisorAndCubeSandbox(t *testing.T) {
	m := newFixture(t)
	threads := []thread{{"vmm", 1}, {"vcpu0", 70}}
	memory := []region{heap(6), {access: "rw-s", name: "/memfd:ch_ram (deleted)", size: 512, rss: 90, pss: 90}}
	m.run(
		task{pid: 100, parent: 1, cpu: 80, threads: threads, memory: memory, argv: "cloud-hypervisor --api-socket path=/run/web/api.sock"},
		task{pid: 200, parent: 1, cpu: 80, threads: threads, memory: memory, argv: "containerd-shim-cube-rs -namespace default -id cube1"},
		task{pid: 300, parent: 1, argv: "containerd-shim-cube-rs -id cube2 start"},
	)
	m.serve("run/web/api.sock", cloudHypervisorAPI)
	m.serve("run/vc/vm/cube1/chapi", cloudHypervisorAPI)
	got := m.poll(m.open())
	for id, provider := range map[string]string{"web": "", "cube1": "cubesandbox"} {
		r := got[id]
		wantParts(t, r, parts{"guest": {70, 90}, "VMM": {10, 6}})
		wantFigures(t, r.Levels, map[string]int64{"ram_bytes": 512 * mib, "balloon_bytes": mib, "balloon_target_bytes": mib})
		wantFigures(t, r.Counts, map[string]int64{
			"disk_read_bytes": 15, "disk_written_bytes": 6, "network_received_bytes": 7, "network_sent_bytes": 8, runQueueDelay: 7000,
		})
		if len(got) != 2 || r.Sandbox.Runtime != "cloud-hypervisor" || r.Sandbox.Provider != provider || r.Vsock != m.root+"/run/v.sock" {
			t.Errorf("got %+v among %d", r, len(got))
		}
	}
}

func TestKata(t *testing.T) {
	m := newFixture(t)
	ram := region{access: "rw-s", name: "/dev/shm/qemu_back_mem.dimm1.x (deleted)", size: 2048, rss: 100, pss: 90}
	shared := ram
	shared.rss, shared.pss = 20, 10
	m.run(
		task{pid: 100, parent: 1, cpu: 5, memory: []region{heap(80)}, argv: "containerd-shim-kata-v2 -namespace k8s.io -id pod"},
		task{pid: 200, parent: 100, cpu: 3, memory: []region{heap(2), shared}, argv: "/opt/kata/libexec/virtiofsd --fd=3"},
		task{
			pid: 300, parent: 100, cpu: 60, memory: []region{heap(30), ram}, threads: []thread{{"CPU 0/KVM", 50}},
			argv: "qemu-system-x86_64 -name sandbox-pod,debug-threads=on -m 2048M,slots=10 -qmp unix:path=/qmp,server=on,wait=off",
		},
		// Dragonball is a part of the shim.
		task{pid: 400, parent: 1, cpu: 30, memory: []region{heap(9), ram}, threads: []thread{{"db_vcpu0", 20}}, argv: "containerd-shim-kata-v2 -id rust"},
	)
	metrics := map[string]string{"/metrics": `# TYPE kata_guest_meminfo gauge
kata_guest_meminfo{item="mem_total"} 2.147483648e+09
kata_guest_meminfo{item="swap_cached"} 5
kata_guest_meminfo{item="cached",sandbox_id="x"} 4096 1700000000000
`}
	m.serve("run/vc/sbs/pod/shim-monitor.sock", metrics)
	m.serve("run/kata/rust/shim-monitor.sock", metrics)
	p := m.open()
	got := m.poll(p)
	wantParts(t, got["pod"], parts{"guest": {50, 100}, "VMM": {10, 30}, "shim": {5, 80}, "virtiofsd": {3, 2}})
	wantParts(t, got["rust"], parts{"guest": {20, 90}, "shim": {10, 9}})
	wantFigures(t, got["pod"].Levels, map[string]int64{"ram_bytes": 2048 * mib, "guest_total_bytes": 2048 * mib, "guest_cache_bytes": 4096})
	if len(got) != 2 || len(got["pod"].Notes) != 0 || got["rust"].Sandbox.Runtime != "kata" || got["rust"].Levels["guest_cache_bytes"] != 4096 {
		t.Errorf("got %+v", got)
	}

	m.end(300)
	if r := m.poll(p)["pod"]; r.Guest.CPU != 50*tick || r.Overhead["VMM"] != (Usage{CPU: 10 * tick, MemorySource: "pss"}) {
		t.Errorf("after the VMM's end, got %+v", r)
	}
}

func TestQEMUThatCannotBeAsked(t *testing.T) {
	m := newFixture(t)
	m.run(
		task{pid: 100, parent: 1, cpu: 50, argv: "qemu-system-aarch64 -name emulated -qmp unix:/held,server=on"},
		task{pid: 200, parent: 1, cpu: 50, kvm: 45, argv: "qemu-kvm -name guest=accelerated"},
		task{pid: 300, parent: 1, argv: "qemu-system-x86_64 -machine none,accel=kvm"},
	)
	got := m.poll(m.open())
	wantParts(t, got["emulated"], parts{"guest": {50, -1}, "VMM": {0, -1}})
	wantParts(t, got["accelerated"], parts{"guest": {45, -1}, "VMM": {5, -1}})
	wantNote(t, got["emulated"], "debug-threads=on")
	if wantNote(t, got["emulated"], "wait=off"); len(got) != 2 {
		t.Errorf("got %+v", got)
	}
}

func TestJailedVMMCannotPointOutside(t *testing.T) {
	m := newFixture(t)
	m.run(task{pid: 100, parent: 1, argv: "firecracker --id vm --api-sock /api"})
	m.link("proc/100/root", m.root+"/jail")
	m.serve("other.sock", nil)
	m.link("jail/api", m.root+"/other.sock")
	if r := only(t, m.open().Poll()); !strings.Contains(fmt.Sprint(r.Notes), "the API of Firecracker could not be read") {
		t.Errorf("got %+v", r)
	}
}

func TestWebAssemblyLayouts(t *testing.T) {
	m := newFixture(t)
	m.run(
		task{pid: 100, parent: 1, cpu: 9, argv: "wasmtime run", memory: []region{
			heap(12),
			{access: "---p", at: 1000, size: 32},
			{access: "rw-p", at: 1032, size: 1, rss: 1, pss: 1},
			{access: "rw-p", at: 1033, size: 2, rss: 2, pss: 2, name: "/memfd:wasm-memory-image (deleted)"},
			{access: "rw-p", at: 1035, size: 40, rss: 30, pss: 30},
			{access: "---p", at: 1075, size: 4096 - 43 + 32},
			// A thread's arena has the same shape, but is small.
			{access: "rw-p", at: 6400, size: 3, rss: 3, pss: 3},
			{access: "---p", at: 6403, size: 61},
		}},
		task{pid: 200, parent: 1, cpu: 9, argv: "wazero run", memory: []region{heap(50)}},
	)
	config := m.config()
	config.Wasm = []int{100, 200}
	got := m.poll(open(t, config))
	wantParts(t, got["wasmtime-100"], parts{"guest": {9, 33}, "runtime": {0, 15}})
	wantParts(t, got["wazero-200"], parts{"guest": {9, 50}, "runtime": {0, -1}})
	wantNote(t, got["wazero-200"], "all memory counts as the guest's")
}
