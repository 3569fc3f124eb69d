package agent

import (
	"strconv"
	"time"

	"github.com/sandprof/sandprof/adaptive"
	"github.com/sandprof/sandprof/agent/internal/tree"
	"github.com/sandprof/sandprof/agent/internal/wake"
)

const (
	// An exec is taken for a stranger's unless the tree has changed within recentChurn.
	recentChurn = time.Second
	// Strangers may wake the agent once every falseAlarmGap, or falseAlarmBurst times in a row.
	falseAlarmGap, falseAlarmBurst = 2 * time.Second, 8
)

// execListener decides which execs are worth a look. It hears those of every
// process that shares the loader's files, so on a busy host most are not.
type execListener struct {
	watch *wake.Execs
	rings <-chan struct{}

	falseAlarms adaptive.Budget
	lastChurn   time.Duration
	muted       bool
}

// newExecListener watches the file system of a process. After an error the listener is silent.
func newExecListener(pid int) (execListener, error) {
	watch, err := wake.WatchExecs("/proc/" + strconv.Itoa(pid) + "/root")
	if err != nil {
		watch, err = wake.WatchExecs("")
	}
	if err != nil {
		return execListener{}, err
	}
	return execListener{watch: watch, rings: watch.C, falseAlarms: adaptive.NewBudget(1, falseAlarmBurst*falseAlarmGap)}, nil
}

// heard reports whether to look. If not, the kernel stays silent until a later look can afford to listen.
func (e *execListener) heard(pacer *adaptive.Pacer, now time.Duration) bool {
	if e.muted = !e.affordable(pacer, now); e.muted {
		return false
	}
	if now-e.lastChurn > recentChurn {
		e.falseAlarms.Spend(now, falseAlarmGap)
	}
	e.watch.Listen()
	return true
}

func (e *execListener) looked(pacer *adaptive.Pacer, now time.Duration, changes *tree.Changes) {
	if changes.Churned() {
		e.lastChurn = now
	}
	if e.muted && e.affordable(pacer, now) {
		e.muted = false
		e.watch.Listen()
	}
}

func (e *execListener) affordable(pacer *adaptive.Pacer, now time.Duration) bool {
	return pacer.CanLook(now) && (now-e.lastChurn <= recentChurn || e.falseAlarms.Balance(now) > 0)
}

func (e *execListener) close() {
	if e.watch != nil {
		e.watch.Close()
	}
}
