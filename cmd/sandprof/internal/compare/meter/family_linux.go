package meter

import (
	"os"
	"os/signal"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// Family is all that this process has started since Adopt, daemons included.
type Family struct {
	// inherited are the start times of the children that it had before, such as a shell's process substitutions.
	inherited map[int]uint64
	// reaped is the CPU of the orphans that Tend has waited for.
	reaped time.Duration
}

// Adopt makes this process the parent of its orphaned descendants, until Close.
func Adopt() *Family {
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) // Without it, each launcher's process group is still ended.
	f := &Family{inherited: map[int]uint64{}}
	for _, member := range f.members() {
		f.inherited[member.PID] = member.Starttime
	}
	return f
}

// members lists parents before their children.
func (f *Family) members() []procfs.ProcStat {
	processes, _ := procfs.AllProcs() // Without /proc there is nobody to find.
	children := map[int][]procfs.ProcStat{}
	for _, process := range processes {
		stat, err := process.Stat()
		if started, old := f.inherited[stat.PID]; err == nil && (!old || started != stat.Starttime) {
			children[stat.PPID] = append(children[stat.PPID], stat)
		}
	}
	members := children[os.Getpid()]
	for i := 0; i < len(members); i++ {
		members = append(members, children[members[i].PID]...)
		delete(children, members[i].PID)
	}
	return members
}

// Tend reaps new orphans as init would, since a workload may wait for its daemon to be gone.
// No command may be started before stop is called.
func (f *Family) Tend() (stop func()) {
	deaths, stopped := make(chan os.Signal, 1), make(chan struct{})
	signal.Notify(deaths, unix.SIGCHLD)
	known := map[int]bool{}
	for _, member := range f.members() {
		known[member.PID] = member.PPID == os.Getpid()
	}
	go func() {
		defer close(stopped)
		for range deaths {
			for _, member := range f.members() {
				var usage unix.Rusage
				if member.PPID != os.Getpid() || known[member.PID] {
					continue
				} else if pid, _ := unix.Wait4(member.PID, nil, unix.WNOHANG, &usage); pid > 0 {
					f.reaped += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
				}
			}
		}
	}()
	return func() {
		signal.Stop(deaths)
		close(deaths)
		<-stopped
	}
}

// Emulates reports whether a member is a QEMU that does not use KVM.
func (f *Family) Emulates() bool {
	return slices.ContainsFunc(f.members(), func(member procfs.ProcStat) bool {
		if !strings.HasPrefix(member.Comm, "qemu-system") && member.Comm != "qemu-kvm" {
			return false
		}
		process, _ := procfs.NewProc(member.PID)
		files, err := process.FileDescriptorTargets()
		return err == nil && len(files) > 0 && !slices.Contains(files, "anon_inode:kvm-vm")
	})
}

// Sweep kills and reaps every member. No command may be waiting for one.
func (f *Family) Sweep() {
	for giveUp := time.Now().Add(10 * time.Second); time.Now().Before(giveUp); time.Sleep(5 * time.Millisecond) {
		members := f.members()
		if len(members) == 0 {
			return
		}
		for _, member := range members {
			// A child's pid cannot pass to another before it is reaped. The rest become children in turn.
			if member.PPID == os.Getpid() {
				_ = unix.Kill(member.PID, unix.SIGKILL)
				_, _ = unix.Wait4(member.PID, nil, unix.WNOHANG, nil)
			}
		}
	}
}

// Close sweeps a last time.
func (f *Family) Close() {
	f.Sweep()
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)
}
