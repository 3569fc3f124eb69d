package agent

import (
	"strings"
	"time"

	"github.com/sandprof/sandprof/agent/internal/memory"
	"github.com/sandprof/sandprof/agent/internal/profiler"
	"github.com/sandprof/sandprof/internal/proc"
)

// markedSystem implements marks.System.
type markedSystem struct {
	*memory.Meter
	fs      *proc.FS
	threads profiler.Threads
}

func (m markedSystem) Parent(pid int) (int, bool) {
	stat, err := m.fs.Stat(pid)
	return stat.Parent, err == nil && stat.State != 'Z'
}

func (m markedSystem) Arguments(pid int) []string {
	const mostBytes, mostWords = 2048, 32
	text, _ := m.fs.Read(m.fs.Path(pid, "cmdline"))
	if len(text) == 0 {
		return nil
	}
	return strings.SplitN(strings.TrimRight(string(text[:min(len(text), mostBytes)]), "\x00"), "\x00", mostWords)
}

func (m markedSystem) ThreadCPU(pid, tid int) (time.Duration, bool) {
	clock := m.threads.Open(pid, tid)
	defer clock.Close()
	return clock.CPU()
}
