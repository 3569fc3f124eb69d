package host

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

const (
	booted = 1_700_000_000
	// tick is the unit of a task's times.
	tick = 10 * time.Millisecond
)

// fixture is a machine made of files, with cgroup v2.
type fixture struct {
	t     testing.TB
	root  string
	clock atomic.Int64
}

// task is a process of a fixture. It starts at the tick that its pid names.
type task struct {
	pid, parent int
	argv, name  string
	// inner is its pid in a namespace of its own. With one, or with jailed, it has mounts of its own too.
	inner           int
	jailed, kernel  bool
	cgroup, cwd     string
	cpu, child, kvm int
	threads         []thread
	memory          []region
}

// thread has an id that follows its process's.
type thread struct {
	name string
	cpu  int
}

// region is a mapping, in MiB. Unless at is set it lies apart from the others.
type region struct {
	access, name   string
	size, rss, pss int64
	at             int64
}

func heap(size int64) region { return region{access: "rw-p", size: size, rss: size, pss: size} }

func newFixture(t testing.TB) *fixture {
	m := &fixture{t: t, root: t.TempDir()}
	m.clock.Store(time.Unix(booted, 0).Add(time.Hour).UnixNano())
	m.write("proc/stat", "btime "+strconv.Itoa(booted)+"\n")
	m.write("proc/sys/kernel/random/boot_id", "boot\n")
	m.write("proc/1/mountinfo", "30 20 0:26 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n")
	m.run(task{pid: 1, argv: "/sbin/init", cgroup: "/init.scope"})
	return m
}

func (m *fixture) check(err error) {
	if err != nil {
		m.t.Helper()
		m.t.Fatal(err)
	}
}

// path makes the folder for a file.
func (m *fixture) path(name string) string {
	path := filepath.Join(m.root, name)
	m.check(os.MkdirAll(filepath.Dir(path), 0o755))
	return path
}

func (m *fixture) write(name, text string) { m.check(os.WriteFile(m.path(name), []byte(text), 0o644)) }

func (m *fixture) link(name, target string) {
	_ = os.Remove(m.path(name)) // There may be none.
	m.check(os.Symlink(target, m.path(name)))
}

func (m *fixture) end(pids ...int) {
	for _, pid := range pids {
		m.check(os.RemoveAll(m.path(fmt.Sprint("proc/", pid))))
	}
}

// run adds processes, or brings them up to date.
func (m *fixture) run(tasks ...task) {
	for _, p := range tasks {
		dir, argv := fmt.Sprint("proc/", p.pid, "/"), strings.Fields(p.argv)
		flags, mounts, pids := 0, 1, fmt.Sprint("\t", p.pid)
		if p.kernel {
			flags = 0x200000
		} else if p.name == "" {
			p.name = filepath.Base(append(argv, "exe")[0])
		}
		if p.inner != 0 {
			pids += fmt.Sprint("\t", p.inner)
		}
		if p.inner != 0 || p.jailed {
			mounts = p.pid
		}
		m.write(dir+"stat", fmt.Sprintf("%d (%s) S %d 0 0 0 0 %d 0 0 0 0 %d 0 %d 0 20 0 %d 0 %d%s %d 0\n",
			p.pid, p.name, p.parent, flags, p.cpu, p.child, 1+len(p.threads), p.pid, strings.Repeat(" 0", 20), p.kvm))
		m.write(dir+"status", "Name:\t"+p.name+"\nNSpid:"+pids+"\n")
		m.write(dir+"cmdline", strings.Join(argv, "\x00")+"\x00")
		m.write(dir+"cgroup", "0::"+cmp.Or(p.cgroup, "/system.slice/daemon.service")+"\n")
		m.link(dir+"ns/mnt", fmt.Sprintf("mnt:[%d]", mounts))
		m.link(dir+"root", m.root)
		m.link(dir+"cwd", cmp.Or(p.cwd, "/"))
		m.check(os.RemoveAll(m.path(dir + "task")))
		for i, thread := range p.threads {
			dir := fmt.Sprint(dir, "task/", p.pid+1+i, "/")
			m.write(dir+"comm", thread.name+"\n")
			m.write(dir+"schedstat", fmt.Sprintln(int64(time.Duration(thread.cpu)*tick), 7000, 1))
		}
		m.writeMemory(dir, p.memory)
	}
}

func (m *fixture) writeMemory(dir string, regions []region) {
	var smaps strings.Builder
	var resident, backed int64
	for i, r := range regions {
		start, anonymous := cmp.Or(r.at*mib, int64(i+1)<<36), int64(0)
		if resident += r.rss; r.name == "" {
			anonymous = r.rss
		}
		backed += r.rss - anonymous
		fmt.Fprintf(&smaps, "%x-%x %s 00000000 00:00 0    %s\nRss: %d kB\nPss: %d kB\nPss_Dirty: 9 kB\nAnonymous: %d kB\nVmFlags: rd\n",
			start, start+r.size*mib, r.access, r.name, r.rss<<10, r.pss<<10, anonymous<<10)
	}
	m.write(dir+"smaps", smaps.String())
	pages := int64(mib / os.Getpagesize())
	m.write(dir+"statm", fmt.Sprintln(1<<20, resident*pages, backed*pages, 0, 0, 0, 0))
}

func (m *fixture) cgroup(path string, cpu time.Duration, memory int64, pids ...int) {
	dir := "sys/fs/cgroup" + path + "/"
	m.write(dir+"cpu.stat", fmt.Sprintf("usage_usec %d\nnr_periods 9\nnr_throttled 3\nthrottled_usec 40\n", cpu.Microseconds()))
	m.write(dir+"cpu.pressure", "some avg10=0.00 total=50\nfull avg10=0.00 total=20\n")
	m.write(dir+"memory.current", fmt.Sprintln(memory*mib))
	m.write(dir+"memory.max", fmt.Sprintln(512*mib))
	m.write(dir+"memory.events", "oom 2\noom_kill 1\n")
	m.write(dir+"cgroup.procs", strings.Trim(fmt.Sprint(pids), "[]"))
}

// memfd gives a process a memory file of which some MiB exist.
func (m *fixture) memfd(pid, fd int, name string, size int64) {
	file := fmt.Sprint("files/", pid, "/memfd:", name, " (deleted)")
	m.write(file, strings.Repeat("x", int(size*mib)))
	m.link(fmt.Sprint("proc/", pid, "/fd/", fd), m.path(file))
}

// listen gets round the limit on the length of a socket's path.
func (m *fixture) listen(name string) net.Listener {
	folder, err := os.Open(filepath.Dir(m.path(name)))
	m.check(err)
	defer folder.Close()
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: fmt.Sprint("/proc/self/fd/", folder.Fd(), "/", filepath.Base(name))})
	m.check(err)
	listener.SetUnlinkOnClose(false)
	m.t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// serve answers GET requests, and fails the test on any other.
func (m *fixture) serve(name string, answers map[string]string) {
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer, ok := answers[r.URL.Path]
		if !ok || r.Method != http.MethodGet {
			m.t.Errorf("%s got %s %s", name, r.Method, r.URL)
		}
		_, _ = io.WriteString(w, answer)
	})}
	listener := m.listen(name)
	go func() { _ = server.Serve(listener) }()
}

func (m *fixture) config() Config {
	return Config{Root: m.root, Now: func() time.Time { return time.Unix(0, m.clock.Load()) }}
}

func (m *fixture) open() *Prober { return open(m.t, m.config()) }

// poll lets a period pass, and returns the readings by id.
func (m *fixture) poll(p *Prober) map[string]Reading {
	m.clock.Add(int64(idlePeriod + time.Second))
	readings := map[string]Reading{}
	for _, r := range p.Poll() {
		readings[r.Sandbox.ID] = r
	}
	settle(p)
	return readings
}

// settle waits for the jobs that are under way.
func settle(p *Prober) {
	for busy := true; busy; time.Sleep(time.Millisecond) {
		p.mu.Lock()
		busy = false
		for _, probe := range p.probes {
			busy = busy || probe.surveying || probe.inquiry.underWay
		}
		p.mu.Unlock()
	}
}

// parts are ticks of CPU and MiB, by name. The guest's name is "guest", and unknown memory is -1.
type parts map[string][2]int64

func wantParts(t testing.TB, r Reading, want parts) {
	t.Helper()
	got := parts{}
	put := func(name string, u Usage) {
		size := u.Memory / mib
		if u.MemorySource == "" {
			size = -1
		}
		got[name] = [2]int64{int64(u.CPU / tick), size}
	}
	put("guest", r.Guest)
	for name, part := range r.Overhead {
		put(name, part)
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("%s has %v, want %v; notes: %q", r.Sandbox.ID, got, want, r.Notes)
	}
}

func wantFigures(t testing.TB, got, want map[string]int64) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func wantNote(t testing.TB, r Reading, text string) {
	t.Helper()
	if !strings.Contains(strings.Join(r.Notes, "\n"), text) {
		t.Errorf("%s has the notes %q, want %q", r.Sandbox.ID, r.Notes, text)
	}
}
