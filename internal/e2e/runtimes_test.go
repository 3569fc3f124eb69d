package e2e

import (
	"runtime"
	"strings"
	"testing"

	"github.com/sandprof/sandprof/internal/rig"
)

func TestEveryRuntimeIsInOneGraphWithNoFlags(t *testing.T) {
	t.Parallel()
	if runtime.NumCPU() == 1 {
		rig.Missing(t, "a second processor, without which a JVM is recorded late")
	}
	s := withJava(t, rig.Native)
	s.Tools = append(s.Tools, withPerfEvents(t, "split-c").Dir)
	s.Env = []string{"NODE=" + rig.Need(t, "node")}
	script := `split-c 0.8
		python3 -c 'import time
def inPython():
	while time.process_time() < 0.8: sum(range(9999))
inPython()'
		"$NODE" -e '
			(function inNode() { while (process.cpuUsage().user < 1.2e6) for (let i = 0; i < 1e7; i++); })()'
		` + strings.Join(java("work.Split recorded split=2000"), " ")
	succeed(t, s, profiled("", measured("sh", "-ec", script)...)...)

	got, all := wantBalancedBooks(t, s), stacksOf(t, s)
	for function, program := range map[string]string{"churn": "split-c", "inPython": "python3", "inNode": "node", "work.Split.main": "java"} {
		var used float64
		for name, cpu := range got.CPU.ByProgram {
			if strings.HasPrefix(name, program) {
				used += cpu
			}
		}
		wantBetween(t, "CPU under "+function, all.under(function), 0.3, used*1.0001)
	}
}
