package jvm

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// findAsyncProfiler returns the path of async-profiler's library, or "".
func findAsyncProfiler() string {
	var homes []string
	if home := os.Getenv("ASYNC_PROFILER_HOME"); filepath.IsAbs(home) {
		homes = append(homes, home)
	}
	if launcher, err := exec.LookPath("asprof"); err == nil {
		if launcher, err = filepath.EvalSymlinks(launcher); err == nil {
			homes = append(homes, filepath.Dir(filepath.Dir(launcher)), filepath.Dir(launcher))
		}
	}
	for _, home := range append(homes, "/opt/async-profiler", "/usr/local", "/usr") {
		for _, folder := range []string{"lib", "lib64", "build", ""} {
			library := filepath.Join(home, folder, "libasyncProfiler.so")
			if _, err := os.Stat(library); err == nil {
				return library
			}
		}
	}
	return ""
}

// loadsQuietly reports whether the JVM takes an agent without a warning on stderr.
func (p *perfData) loadsQuietly() bool {
	return p.version > 0 && p.version < 21 || strings.Contains(p.arguments, "-XX:+EnableDynamicAgentLoading")
}

// asyncProfiler stands in where JFR is missing. It writes a file's stacks only when it stops.
type asyncProfiler struct {
	target  *target
	library string
	serial  int
	resting bool
}

func (a *asyncProfiler) folder() string {
	return fmt.Sprintf("%s/.sandprof-%d-%d", tmp, os.Getpid(), a.target.pid)
}

func (a *asyncProfiler) file(serial int) string {
	return fmt.Sprintf("%s/%09d.part", a.folder(), serial)
}

// command keeps the library's log, which goes to stdout by default, to itself.
func (a *asyncProfiler) command(text string) request {
	const absolutePath = "true"
	return request{"load", a.library, absolutePath, text + ",log=/dev/null,loglevel=NONE"}
}

func (a *asyncProfiler) start(period, lease time.Duration) ([]request, error) {
	if a.resting = period == 0; a.resting {
		return []request{a.command("version")}, nil
	}
	t := a.target
	if a.serial == 0 {
		if err := t.createFolder(a.folder()); err != nil {
			return nil, fmt.Errorf("no Java stacks, because async-profiler needs a folder in the JVM's /tmp: %w", err)
		}
	}
	a.serial++
	// Its timer needs no perf events, and so works in any sandbox.
	start := fmt.Sprintf("start,event=itimer,interval=%d,jfr,file=/%s,timeout=%d", period, a.file(a.serial), lease/time.Second)
	return []request{a.command(start)}, nil
}

func (a *asyncProfiler) started(reply string) (string, error) {
	a.target.remove(a.file(a.serial - 1))
	if reply != "0\n0\n" && !strings.HasPrefix(reply, "0\nreturn code: 0\n") {
		return "", fmt.Errorf("no Java stacks, because the JVM has no JFR, and async-profiler did not start (%s)", gist(reply))
	}
	if a.resting {
		return "", nil
	}
	return a.folder(), nil
}

func (a *asyncProfiler) stop() request {
	if a.resting {
		return a.command("version") // What runs now is the user's.
	}
	return a.command("stop")
}

func (a *asyncProfiler) sweep() {
	a.target.remove(a.file(a.serial - 1))
	a.target.remove(a.file(a.serial))
	a.target.remove(a.folder())
}
