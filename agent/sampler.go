package agent

import (
	"encoding/json"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/sandprof/sandprof/agent/internal/control"
	"github.com/sandprof/sandprof/agent/internal/monitor"
	"github.com/sandprof/sandprof/agent/internal/supervise"
	"github.com/sandprof/sandprof/agent/internal/tree"
)

// RunSampler returns at once, unless this process is the copy of the program that
// Run started to do the profiling. Then it does that, and exits.
func RunSampler() {
	if runProbe(); !supervise.IsSampler() {
		return
	}
	// A service manager signals every process. The workload's end is the sampler's.
	signal.Ignore(syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGPIPE)
	link, err := supervise.Attach()
	if err != nil {
		os.Exit(1)
	}
	if err := sample(link); err != nil {
		warn(link.Stderr, "not profiling: %v", err)
		os.Exit(1)
	}
	os.Exit(0)
}

func sample(link *supervise.Link) error {
	var order order
	if err := json.Unmarshal([]byte(os.Getenv(orderVariable)), &order); err != nil {
		return err
	}
	order.Config.conceal(0)
	s, err := newSession(order.Config, target{
		scope: tree.Scope{
			Root: link.Workload, RootProgram: order.Program,
			Keeper: link.Keeper, KeeperName: supervise.KeeperName, AdoptsOrphans: link.AdoptsOrphans,
			Variable: control.Variable + "=" + order.Address,
		},
		helpers: []int{link.Supervisor, link.Keeper}, inputs: []syscall.Conn{link},
		address: order.Address, stdout: link.Stdout, stderr: link.Stderr, wrapping: true, whyNoHook: order.WhyNoHook,
	})
	if err != nil {
		return err
	}
	if !s.output.usesStdout {
		// Held open, it would hide from a reader that the workload has closed it.
		link.Stdout.Close()
	}
	run := &wrapped{link: link, session: s, root: s.monitor.Tree.Member(link.Workload)}
	go run.followKeeper()
	link.LeaveGroup(s.gVisor)
	link.Release()
	s.loop(run.over)
	s.finish(run.end)
	if run.end != nil {
		link.DismissKeeper()
	}
	s.close()
	return nil
}

// wrapped is the part of a session that hears from the keeper.
type wrapped struct {
	link    *supervise.Link
	session *session
	root    *tree.Process
	end     *monitor.End
	// keeperLost means that the keeper was killed, and groupKilled the supervisor with it.
	keeperLost, groupKilled bool
}

func (w *wrapped) followKeeper() {
	for {
		event, err := w.link.Next()
		if err != nil {
			w.session.tasks <- func() {
				w.keeperLost = true
				w.session.look(monitor.Asked)
			}
			return
		}
		w.session.tasks <- func() { w.handle(event) }
	}
}

func (w *wrapped) handle(event supervise.Event) {
	switch {
	case event.End != nil:
		w.end = &monitor.End{
			PID: w.root.PID, Program: w.root.Program,
			Status: event.End.Status, CPU: event.End.CPU, PeakRSS: event.End.PeakRSS,
		}
	case event.Terminating:
		// SIGKILL may be next.
		w.session.flush()
		w.session.output.barrier(false)
	default:
		w.interruptDescendants(event.Interrupt, event.Before)
	}
}

// interruptDescendants signals what the keyboard would have reached besides the workload.
func (w *wrapped) interruptDescendants(interrupt syscall.Signal, before int) {
	w.session.look(monitor.Asked)
	now := w.session.now().Run
	for _, p := range w.session.monitor.Tree.Members() {
		// An old process may have a higher pid, from before pids wrapped round.
		older := p.PID < before || now-p.Born > time.Second
		if older && p != w.root && !p.Helper && p.Group == w.root.Group {
			_ = syscall.Kill(p.PID, interrupt)
		}
	}
}

func (w *wrapped) over() bool {
	if !w.keeperLost {
		return w.end != nil
	}
	w.groupKilled = w.groupKilled || w.link.FinishGroupKill()
	if !w.session.hasEnded(w.root) {
		return false
	}
	if w.groupKilled {
		w.end = &monitor.End{PID: w.root.PID, Program: w.root.Program, Status: syscall.WaitStatus(syscall.SIGKILL)}
	}
	return true
}
