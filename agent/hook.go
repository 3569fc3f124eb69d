package agent

import (
	"bytes"
	"errors"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandprof/sandprof/agent/internal/control"
	"github.com/sandprof/sandprof/agent/internal/monitor"
	"github.com/sandprof/sandprof/agent/internal/pyhook"
	"github.com/sandprof/sandprof/agent/internal/tree"
	"github.com/sandprof/sandprof/internal/proc"
)

const (
	pythonPath = "PYTHONPATH"
	// burstRoom is the memory that a burst of tracing may need.
	burstRoom = 256 << 20
	// tellPatience is how long trace waits for a process, whose main thread may be in native code.
	tellPatience = 2 * time.Second
)

// withHook returns the workload's environment with the Python hook added, or else as it is with the reason.
func withHook(config Config, env []string) (_ []string, whyNot string) {
	if config.NoPythonHook {
		return env, "the Python hook is switched off"
	}
	// The first is in no image, and not among the files that a workload tidies or compares.
	folder, err := pyhook.Install("/dev/shm", os.TempDir())
	if err != nil {
		whyNot, _, _ = strings.Cut(err.Error(), "\n")
		return env, whyNot + "; set TMPDIR to one that can be written"
	}
	return withVariable(env, pythonPath, pyhook.SearchPath(folder, os.Getenv(pythonPath))), ""
}

// tracer is the part of a session that serves requests to trace.
type tracer struct {
	*pyhook.Hooks
	// whyNot is set if no process can have the hook.
	whyNot string
	// asking are the clients that wait until the hooks have been told, or until answerAt.
	asking   []*control.Client
	answerAt time.Duration
}

func (s *session) newTracer(config Config, fs *proc.FS, whyNot string) tracer {
	pollGap := 2 * time.Millisecond
	if s.gVisor {
		pollGap *= 2
	}
	t := tracer{whyNot: whyNot, answerAt: never, Hooks: pyhook.New(pyhook.Config{
		Call:        func(pid int) { _ = unix.Tgkill(pid, pid, unix.SIGURG) },
		Undisturbed: func(p *tree.Process) bool { return undisturbed(fs, p.PID) },
		PollGap:     pollGap, Installed: whyNot == "",
		Bursts:  config.Trace == "" || config.Trace == TraceOnGrowth,
		HasRoom: func() bool { return s.monitor.Memory.Room() >= burstRoom },
		OnHook:  func(p *tree.Process) { s.monitor.Profiler.Reconsider(p) },
	})}
	if config.Trace == TraceAlways {
		_ = t.Trace(pyhook.Forever) // none has started yet
	}
	return t
}

// undisturbed reports whether a process's first thread runs, or waits for a lock while others do the
// work. Where the kernel does not say what it waits for, a lock is the likeliest.
func undisturbed(fs *proc.FS, pid int) bool {
	stat, err := fs.Stat(pid)
	if err != nil || stat.State == 'R' || stat.Threads == 1 {
		return stat.State == 'R'
	}
	text, err := fs.Read(fs.Path(pid, "syscall"))
	return err != nil || bytes.HasPrefix(text, []byte(strconv.Itoa(unix.SYS_FUTEX)+" "))
}

func (s *session) trace(r request) {
	length, err := time.ParseDuration(r.argument)
	if s.tracer.whyNot != "" {
		err = errors.New("nothing can be traced: " + s.tracer.whyNot)
	}
	if err == nil {
		s.look(monitor.Exec)
		now := time.Since(s.started)
		if err = s.tracer.Trace(now + min(length, pyhook.Forever-now)); err == nil {
			s.tracer.asking, s.tracer.answerAt = append(s.tracer.asking, r.client), now+tellPatience
			s.timer.Set(s.next() - now)
			return
		}
	}
	r.client.Answer(err)
}

// answer lets trace return.
func (t *tracer) answer(now time.Duration) {
	if len(t.asking) > 0 && (t.Told() || now >= t.answerAt) {
		for _, client := range t.asking {
			client.Answer(nil)
		}
		t.asking, t.answerAt = nil, never
	}
}
