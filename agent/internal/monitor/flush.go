package monitor

// Flush closes the window at the last look, which should have been a sweep.
func (m *Monitor) Flush() {
	m.readSlowFigures()
	m.closeWindow(false)
	m.schedule()
}

// readSlowFigures reads what is needed only once a window.
func (m *Monitor) readSlowFigures() {
	if m.Renamed != nil {
		if id, stream := m.Renamed(); id != "" {
			m.Recorder.Restart(id, stream)
		}
	}
	m.Memory.ReadLimit()
	m.Transfers.ReadNetwork()
	agent := &m.Recorder.Open().Agent
	cpu, anonymous := m.Self.Usage()
	if m.Caches != nil {
		anonymous = max(anonymous-m.Caches.Held(), 0)
	}
	agent.CPU, agent.PeakAnonymous = max(cpu-m.agentCPU, 0), anonymous
	m.agentCPU += agent.CPU
}

// closeWindow reads nothing more from the system.
func (m *Monitor) closeWindow(last bool) {
	w := m.Recorder.Open()
	m.Waits.Flush(m.last.Run)
	m.Profiler.Drain(w)
	m.Marks.Drain(w)
	m.Memory.Drain(w)
	m.Transfers.Drain(w)
	for _, source := range m.Sources {
		source.Drain(w)
	}
	m.drainKills(w)
	w.Notes = append(w.Notes, m.Notes...)
	w.Totals.Dropped = m.Output.Dropped(w.Stream)
	m.Output.Publish(m.Recorder.Close(last))
	m.Flusher.Closed(m.last.Run)
}
