package agent

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/sandprof/sandprof/agent/internal/command"
	"github.com/sandprof/sandprof/agent/internal/control"
	"github.com/sandprof/sandprof/agent/internal/marks"
	"github.com/sandprof/sandprof/agent/internal/supervise"
	"github.com/sandprof/sandprof/internal/proc"
	"github.com/sandprof/sandprof/window"
)

// joinOuterAgent reports whether a live agent is already profiling this process.
// A second one would count the same CPU again.
func joinOuterAgent(config Config, args []string) bool {
	address := os.Getenv(control.Variable)
	if address != "" {
		err := control.Call(address, verbJoin+" "+strconv.Itoa(os.Getpid())+config.serverTags()+" "+absolute(config.Out), markPatience)
		if err != nil && !errors.Is(err, control.ErrNoAgent) {
			warn(os.Stderr, "%v", err)
		}
		if !errors.Is(err, control.ErrNoAgent) && !errors.Is(err, control.ErrNoAnswer) {
			name := command.Read(filepath.Base(args[0]), args).Name
			_ = Mark{Kind: string(window.KindTool), Name: name, Traceparent: os.Getenv(TraceparentVariable)}.send(marks.Begin, untilExit)
		}
		if !errors.Is(err, control.ErrNoAgent) {
			return true
		}
	}
	// The environment may have been cleared, or the network namespace changed.
	return hasAncestor(proc.New("/proc"), supervise.SamplerName)
}

func absolute(path string) string {
	if full, err := filepath.Abs(path); err == nil && path != "" {
		return full
	}
	return path
}

func hasAncestor(fs *proc.FS, name string) bool {
	const deepest = 64
	for pid, depth := os.Getppid(), 0; pid > 1 && depth < deepest; depth++ {
		stat, err := fs.Stat(pid)
		if err != nil || string(stat.Name) == name {
			return err == nil
		}
		pid = stat.Parent
	}
	return false
}

func (s *session) join(r request) error {
	sender, out, _ := strings.Cut(r.argument, " ")
	number, tags, _ := strings.Cut(sender, ",")
	pid := r.client.PID
	if pid == 0 && s.gVisor {
		pid, _ = strconv.Atoi(number)
	}
	if pid == os.Getpid() || !s.isMember(pid) {
		return control.ErrNoAgent // it only has the workload's environment
	}
	if out != "" && out != absolute(s.output.folder) {
		return fmt.Errorf("this run is inside another, whose profile includes it; nothing is written to %s", out)
	}
	for tag := range strings.SplitSeq(tags, ",") {
		if !strings.Contains(s.serverTags, tag) {
			return errors.New("this run is inside another, whose profile includes it; its own --endpoint, --pyroscope and --serve are not used")
		}
	}
	return nil
}
