package agent

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/sandprof/sandprof/agent/internal/control"
	"github.com/sandprof/sandprof/agent/internal/monitor"
)

// The requests that an agent serves.
const (
	verbFlush = "flush"
	// verbTrace comes with a duration.
	verbTrace = "trace"
	// verbCall comes from a nested run, with its pid and its --out.
	verbCall = "call"
)

func (s *session) serve(request control.Request) {
	switch {
	case request.Verb == verbCall:
		request.Reply(s.beginCall(request))
	case request.Verb != verbFlush && request.Verb != verbTrace:
		request.Reply(fmt.Errorf("unknown request %q", request.Verb))
	case request.UID != 0 && request.UID != os.Geteuid() && !s.isMember(request.PID):
		request.Reply(errors.New("the agent is another user's, and is not profiling this process"))
	case request.Verb == verbTrace:
		request.Reply(s.hook.trace(s.monitor, s.now().Run, request.Argument))
	default:
		s.flush()
		tried := s.output.box.Barrier()
		go func() { request.Reply(tried()) }()
	}
}

func (s *session) isMember(pid int) bool {
	if s.monitor.Tree.Member(pid) == nil {
		s.look(monitor.Exec)
	}
	return s.monitor.Tree.Member(pid) != nil
}

func (s *session) beginCall(request control.Request) error {
	number, out, _ := strings.Cut(request.Argument, " ")
	pid := request.PID
	if pid == os.Getpid() {
		pid, _ = strconv.Atoi(number)
	}
	if !s.isMember(pid) {
		return control.ErrNoAgent // it only has the workload's environment
	}
	s.monitor.BeginCall(pid)
	if out != "" && out != absolute(s.output.folder) {
		return fmt.Errorf("this run is inside another, whose profile includes it; nothing is written to %s", out)
	}
	return nil
}
