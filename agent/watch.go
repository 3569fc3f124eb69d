package agent

import (
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/sandprof/sandprof/agent/internal/control"
	"github.com/sandprof/sandprof/agent/internal/tree"
)

// Watch profiles a process and its descendants until it ends, or with pid 0
// every process that is visible. It also returns on SIGINT, SIGTERM and SIGHUP.
func Watch(config Config, pid int) error {
	config.conceal(0)
	// With a second processor to look for work on, each wake-up costs twice as much.
	runtime.GOMAXPROCS(1)
	signal.Ignore(syscall.SIGPIPE)
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGINT, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(stop, syscall.SIGHUP)
	}

	s, err := newSession(config, target{
		scope: tree.Scope{Root: pid}, address: control.WellKnown, stdout: os.Stdout, stderr: os.Stderr,
		whyNoHook: "only sandprof-agent run can put the hook into Python",
	})
	if err != nil {
		return err
	}
	stopped := false
	go func() {
		<-stop
		s.tasks <- func() { stopped = true }
	}()
	root := s.monitor.Tree.Member(pid)
	s.loop(func() bool { return stopped || root != nil && s.hasEnded(root) })
	s.finish(nil)
	s.close()
	return nil
}
