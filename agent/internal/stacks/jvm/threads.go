package jvm

import (
	"slices"
	"strings"
	"time"

	"github.com/sandprof/sandprof/internal/proc"
	"github.com/sandprof/sandprof/window"
)

// thread is what the recording has told of one.
type thread struct {
	// id is in the agent's PID namespace, or 0 if the thread had ended before that was known.
	id int
	// allocating means that it has had an allocation sample.
	allocating bool
	// native is its latest sample, if that was in a native method, and nativeAt its time.
	native   []*window.Frame
	nativeAt time.Duration
}

// threads holds a JVM's threads, by their ids in the JVM's namespace and in the agent's.
type threads struct {
	target       *target
	inner, outer map[int]*thread
	// listed means that the process's threads have been listed during this look.
	listed bool
}

func (all *threads) reset() { all.inner, all.outer = map[int]*thread{}, map[int]*thread{} }

func (all *threads) add(innerID, id int) *thread {
	if all.inner == nil || len(all.inner) >= maxThreads {
		all.reset()
	}
	th := &thread{id: id}
	all.inner[innerID], all.outer[id] = th, th
	return th
}

// find takes an id from the recording.
func (all *threads) find(innerID int) *thread {
	t := all.target
	if th := all.inner[innerID]; th != nil {
		return th
	}
	if !t.nested || innerID == 0 {
		return all.add(innerID, innerID)
	}
	if !all.listed {
		all.listed = true
		tids, _ := t.fs.Threads(t.pid, nil)
		for _, tid := range tids[:min(len(tids), maxThreads-1)] {
			if all.outer[tid] == nil {
				status, _ := t.fs.Read(t.fs.ThreadPath(t.pid, tid, "status"))
				if id, namespaces := proc.InnerID(status); namespaces > 0 {
					all.add(id, tid)
				}
			}
		}
	}
	if th := all.inner[innerID]; th != nil {
		return th
	}
	return all.add(innerID, 0)
}

// mostlyWaits tells the JDK's native methods in which a thread is nearly always blocked. JFR samples a thread
// in a native method whether or not it runs, so these would otherwise take CPU from the code around them.
func mostlyWaits(function string) bool {
	if !strings.HasPrefix(function, "sun.nio.") && !strings.HasPrefix(function, "java.") {
		return false
	}
	method := strings.TrimSuffix(function[strings.LastIndexByte(function, '.')+1:], "0")
	return function == "sun.nio.ch.SocketDispatcher.read0" || slices.Contains([]string{
		"wait", "epollWait", "poll", "accept", "socketAccept", "connect", "socketConnect", "socketRead", "receive",
		"waitForProcessExit", "lookupAllHostAddr",
	}, method)
}
