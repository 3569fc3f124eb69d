package window

import (
	"slices"
	"time"
)

// Sides divides streams into those measured inside their sandboxes and those measured from outside.
// A collector's own probes displace a provider's figures. Where a sandbox has no agent, what its
// host saw of the guest stands in for one, as UnprofiledProgram; such a stream has StandsIn set.
func Sides(streams []*Stream) (guests, hosts []*Stream) {
	probed, profiled := map[string]bool{}, map[string]bool{}
	for _, s := range streams {
		if !s.FromHost() {
			// Another sender's tool spans say nothing of CPU.
			measures := slices.ContainsFunc(s.Windows, func(w *Window) bool { return w.Foreign == "" || w.CPU() > 0 })
			guests, profiled[s.Sandbox.ID] = append(guests, s), profiled[s.Sandbox.ID] || measures
		} else if hosts = append(hosts, s); s.Windows[0].Host.Source == SourceHost {
			probed[s.Sandbox.ID] = true
		}
	}
	hosts = slices.DeleteFunc(hosts, func(s *Stream) bool { return probed[s.Sandbox.ID] && s.Windows[0].Host.Source != SourceHost })
	for _, s := range hosts {
		if !profiled[s.Sandbox.ID] {
			guests = append(guests, s.standIn())
		}
	}
	return guests, hosts
}

func (s *Stream) standIn() *Stream {
	guest := &Stream{Sandbox: s.Sandbox, ID: s.ID, Branches: 1, Unfinished: s.Unfinished, StandsIn: true}
	var cpu time.Duration
	for _, outside := range s.Windows {
		w := &Window{ID: outside.ID, Sandbox: outside.Sandbox, Link: outside.Link, Start: outside.Start, Wall: outside.Wall, Idle: outside.Idle}
		if outside.Host != nil {
			w.Programs = map[string]Program{UnprofiledProgram: {CPU: outside.Host.Guest.CPU}}
			w.Memory = Memory{Sandbox: outside.Host.Guest.Memory, Limit: outside.Host.Levels[LevelMemoryLimit]}
		}
		cpu = plus(cpu, w.CPU())
		w.Totals.CPU, guest.Windows = cpu, append(guest.Windows, w)
	}
	return guest
}
