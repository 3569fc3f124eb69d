package agent

import (
	"time"

	"github.com/sandprof/sandprof/agent/internal/monitor"
)

// napPause is how long the loop does without naps once input has ended one.
const napPause = 100 * time.Millisecond

// loop looks at the workload whenever there is a reason to, until over says that it has ended.
func (s *session) loop(over func() bool) {
	for !over() {
		select {
		case <-s.timer.C:
			s.keepSchedule()
		case <-s.execs.rings:
			if s.execs.heard(s.monitor.Pacer, time.Since(s.started)) {
				s.look(monitor.Exec)
			}
		case <-s.tripwires.C:
			if _, dozing := s.monitor.Pacer.Dozing(); dozing && s.monitor.Pacer.CanSample(time.Since(s.started)) {
				s.look(monitor.Tripped)
			}
		case <-s.inbox.rings:
			s.receive()
		case task := <-s.tasks:
			task()
		}
		s.serveRequests()
	}
}

// keepSchedule takes the samples that are due. While they need no look it naps between them.
func (s *session) keepSchedule() {
	now := time.Since(s.started)
	if now >= s.tracer.NextPoll() {
		s.tracer.Poll(now)
	}
	for now >= s.nextLook() {
		// A sample must know the marks that came before it.
		if s.inbox.unannounced() || !s.monitor.Skim(now) {
			s.look(monitor.Scheduled)
			return
		}
		if now >= s.napFrom && !s.output.busy() && !s.napper.Nap(s.monitor.Next()-now) {
			s.napFrom = now + napPause
		}
		now = time.Since(s.started)
	}
	s.timer.Set(s.next() - now)
}

func (s *session) next() time.Duration { return min(s.nextLook(), s.tracer.NextPoll()) }

func (s *session) nextLook() time.Duration {
	return min(s.monitor.Next(), s.inbox.due, s.tracer.answerAt)
}

// look takes a look, and prepares the next.
func (s *session) look(cause monitor.Cause) {
	// A line that this look overtook would count as sent after it.
	if s.inbox.unannounced() || s.inbox.streaming {
		s.collect()
	}
	now := s.now()
	changes := s.monitor.Look(now, cause)
	s.answerMarks(now.Run)
	s.execs.looked(s.monitor.Pacer, now.Run, changes)
	s.tracer.Looked(now.Run, s.monitor.Tree.Member, changes)
	s.tracer.answer(now.Run)
	s.tripwires.looked(s.monitor, now.Run, changes)
	s.timer.Set(s.next() - time.Since(s.started))
}

func (s *session) flush() {
	s.look(monitor.Asked)
	s.monitor.Flush()
	s.timer.Set(s.next() - time.Since(s.started))
}
