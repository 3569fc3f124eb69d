package agent

import (
	"errors"

	"github.com/sandprof/sandprof/agent/internal/control"
	"github.com/sandprof/sandprof/agent/internal/monitor"
)

// The requests that an agent serves, besides marks.
const (
	verbFlush = "flush"
	// verbTrace comes with a duration.
	verbTrace = "trace"
	// verbJoin comes from a nested run, with its pid and its --out.
	verbJoin = "join"
)

type request struct {
	client         *control.Client
	verb, argument string
}

func isRequest(verb string) bool { return verb == verbFlush || verb == verbTrace || verb == verbJoin }

// trusted reports whether a client may speak although it is not being profiled.
func (s *session) trusted(c *control.Client) bool { return c.UID == 0 || c.UID == s.inbox.uid }

func (s *session) serveRequests() {
	for len(s.inbox.requests) > 0 {
		r := s.inbox.requests[0]
		s.inbox.requests = s.inbox.requests[1:]
		switch {
		case r.verb == verbJoin:
			r.client.Answer(s.join(r))
		case !s.trusted(r.client) && !s.isMember(r.client.PID):
			r.client.Answer(errors.New("the agent is another user's, and is not profiling this process"))
		case r.verb == verbTrace:
			s.trace(r)
		default:
			s.flush()
			s.answerOnceExported(r.client, false)
		}
	}
}

func (s *session) answerOnceExported(client *control.Client, checkpoint bool) {
	tried := s.output.barrier(checkpoint)
	go func() {
		err := tried()
		s.tasks <- func() { client.Answer(err) }
	}()
}

func (s *session) isMember(pid int) bool {
	if s.monitor.Tree.Member(pid) == nil {
		s.look(monitor.Exec)
	}
	return s.monitor.Tree.Member(pid) != nil
}
