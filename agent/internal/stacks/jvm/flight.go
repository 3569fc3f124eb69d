package jvm

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"
)

// errNoRecorder is the start of the reason why a JVM would not record.
var errNoRecorder = errors.New("the JVM could not start a flight recording")

// engine is a sampler in the JVM that writes JFR files.
type engine interface {
	// start returns the requests for a recording that ends by itself after lease. A period of 0 takes no samples.
	start(period, lease time.Duration) ([]request, error)
	// started takes their replies, and returns the folder of the files, or "" if there will be none.
	started(reply string) (folder string, err error)
	// stop returns the request that ends the latest recording.
	stop() request
	// sweep removes the agent's own files.
	sweep()
}

// flightRecorder is the JDK's own engine.
type flightRecorder struct {
	target *target
	serial int
	folder string
}

// name is not used twice, so that a stop cannot go to another agent's recording, or to one that has run out.
func (f *flightRecorder) name() string { return fmt.Sprintf("sandprof-%d-%d", os.Getpid(), f.serial) }

func (f *flightRecorder) settingsFile() string {
	return fmt.Sprintf("%s/.sandprof-%d-%d.jfc", tmp, os.Getpid(), f.target.pid)
}

func (f *flightRecorder) start(period, lease time.Duration) ([]request, error) {
	f.serial++
	f.sweep()
	if err := f.target.create(f.settingsFile(), settings(period)); err != nil {
		return nil, fmt.Errorf("no Java stacks, because a recording needs a file in the JVM's /tmp: %w", err)
	}
	// A recording with a duration must have a file to be copied to, which is otherwise in the working directory.
	command := fmt.Sprintf("JFR.start name=%s settings=/%s duration=%ds maxsize=16m filename=/dev/null dumponexit=false",
		f.name(), f.settingsFile(), lease/time.Second)
	requests := []request{{"jcmd", command}}
	if f.folder == "" {
		requests = append(requests, request{"jcmd", "JFR.configure"}) // With no options it only prints them.
	}
	return requests, nil
}

func (f *flightRecorder) started(reply string) (string, error) {
	f.sweep()
	if !strings.Contains(reply, "Started recording") {
		if strings.Contains(reply, "SecurityException") || strings.Contains(reply, "AccessControlException") {
			return "", errors.New(noteGuarded)
		}
		return "", fmt.Errorf("%w (%s); use a JDK with the jdk.jfr module, or install async-profiler", errNoRecorder, gist(reply))
	}
	if _, rest, ok := strings.Cut(reply, "Repository path: "); ok {
		line, _, _ := strings.Cut(rest, "\n")
		f.folder = relative(line)
	}
	if f.folder == "" {
		return "", errors.New("no Java stacks, because the JVM did not say where it keeps its recording")
	}
	return f.folder, nil
}

func (f *flightRecorder) stop() request { return request{"jcmd", "JFR.stop name=" + f.name()} }

func (f *flightRecorder) sweep() { f.target.remove(f.settingsFile()) }

// settings is a .jfc file. A JVM ignores the events that it does not have.
func settings(period time.Duration) string {
	var text strings.Builder
	event := func(name, setting, value string) {
		fmt.Fprintf(&text, `<event name="jdk.%s"><setting name="enabled">true</setting><setting name="stackTrace">true</setting>`+
			`<setting name="%s">%s</setting></event>`, name, setting, value)
	}
	// Once JFR is loaded, JDK 8 to 17 wake every 10 ms unless a recording has a periodic event.
	// That is why an idle JVM keeps a recording with only this one.
	event("ClassLoadingStatistics", "period", "3600 s")
	if period > 0 {
		every := fmt.Sprintf("%d ms", period.Milliseconds())
		event("ExecutionSample", "period", every)
		event("NativeMethodSample", "period", every)
		event("ObjectAllocationSample", "throttle", "50/s")
	}
	return `<?xml version="1.0" encoding="UTF-8"?><configuration version="2.0">` + text.String() + "</configuration>\n"
}
