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
		case <-s.hook.rings:
			s.hook.serve(s.monitor, time.Since(s.started))
		case request := <-s.requests:
			s.serve(request)
		case task := <-s.tasks:
			task()
		}
	}
}

// keepSchedule takes the samples that are due. While they need no look it naps between them.
func (s *session) keepSchedule() {
	now := time.Since(s.started)
	for now >= s.monitor.Next() {
		if !s.monitor.Skim(now) {
			s.look(monitor.Scheduled)
			return
		}
		if now >= s.napFrom && !s.napper.Nap(s.monitor.Next()-now) {
			s.napFrom = now + napPause
		}
		now = time.Since(s.started)
	}
	s.timer.Set(s.monitor.Next() - now)
}

// look takes a look, and prepares the next.
func (s *session) look(cause monitor.Cause) {
	now := s.now()
	changes := s.monitor.Look(now, cause)
	s.execs.looked(s.monitor.Pacer, now.Run, changes)
	s.hook.looked(s.monitor, now.Run, changes)
	s.tripwires.looked(s.monitor, now.Run, changes)
	s.timer.Set(s.monitor.Next() - time.Since(s.started))
}

func (s *session) flush() {
	s.look(monitor.Asked)
	s.monitor.Flush()
	s.timer.Set(s.monitor.Next() - time.Since(s.started))
}
