package e2e

import (
	"io"
	"strings"
	"testing"

	"github.com/sandprof/sandprof/internal/rig"
)

// keyboard types at an interactive shell. Awaited text is computed by the
// command that prints it, so that the echo of typing is not mistaken for it.
type keyboard struct {
	t *testing.T
	p *rig.Process
}

func (k keyboard) press(keys, awaited string) {
	k.t.Helper()
	before := len(k.p.Stdout.String())
	_, err := io.WriteString(k.p.Stdin, keys)
	must(k.t, err)
	if err := k.p.Until(awaited, func() bool { return strings.Contains(k.p.Stdout.String()[before:], awaited) }); err != nil {
		k.t.Fatalf("%v\nscreen:\n%s", err, k.p.Stdout.String())
	}
}

// atATerminal leaves out Debian 12's gVisor, whose terminals turn no key into a signal.
func atATerminal(t *testing.T, test func(t *testing.T, s *rig.Sandbox)) {
	rig.Need(t, "bash")
	for _, place := range []rig.Place{rig.Native, rig.Runc} {
		t.Run(string(place), func(t *testing.T) {
			s := rig.New(t, place)
			s.Terminal, s.Env = true, append(s.Env, "PS1=prompt> ", "TERM=dumb")
			test(t, s)
		})
	}
}

func TestJobControlInAnInteractiveShell(t *testing.T) {
	atATerminal(t, func(t *testing.T, s *rig.Sandbox) {
		p := s.Start(t, "bash", "--norc", "-i")
		k := keyboard{t, p}
		p.Await(t, "prompt> ")

		k.press(`sandprof-agent run --out out -- sh -c 'test -t 0 && echo tty$((1+1)); exec tr a-z A-Z'`+"\n", "tty2")
		k.press("first\n", "FIRST")
		k.press("\x1a", "Stopped")
		k.press("echo stopped=$?\n", "stopped=148")
		k.press("fg\n", "exec tr")
		k.press("second\n", "SECOND")
		k.press("\x03", "sandprof report out") // The summary's last line.
		k.press("echo interrupted=$?\n", "interrupted=130")

		// The rest of a pipeline keeps the terminal, as a pager needs.
		k.press(`sandprof-agent run --quiet --out out -- yes | sh -c 'read a; echo pager$((1+1)); read b </dev/tty; echo "got-$b"'`+"\n", "pager2")
		k.press("key\n", "got-key")
		k.press("exit 0\n", "exit")
		wantStatus(t, p.Wait(t), 0)
	})
}

func TestInteractiveShellAsTheWorkload(t *testing.T) {
	atATerminal(t, func(t *testing.T, s *rig.Sandbox) {
		s.PID1 = s.Place != rig.Native
		p := s.Start(t, profiled("", "bash", "--norc", "-i")...)
		k := keyboard{t, p}
		p.Await(t, "prompt> ")
		k.press("sh -c 'echo job$((1+1)); exec sleep 600'\n", "job2")
		k.press("\x03", "prompt> ")
		k.press("exit 6\n", "exit")
		wantStatus(t, p.Wait(t), 6)
	})
}
