package load

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"

	"github.com/sandprof/sandprof/internal/record"
)

// The size of a task's own code.
const ownFiles, ownFunctions = 2, 32

const (
	verbs = "parse load build check merge split count find sort scan read write apply solve score match visit walk pack fold render encode reduce update"
	nouns = "rows graph tokens tree grid matrix path cache index batch edges state queue table range config header record window digits chunks layout prefix schema"
)

// taskNames makes up each task's files and functions, the first time that they are needed.
type taskNames struct {
	seed uint64

	mu     sync.Mutex
	cutter record.Cutter
	pieces []record.Piece
}

func newTaskNames(fleet Fleet) *taskNames {
	return &taskNames{seed: fleet.Seed, pieces: make([]record.Piece, fleet.Tasks)}
}

func taskLabel(task int) string { return fmt.Sprint("task-", task) }

// of returns the start of a profile's table of strings.
func (t *taskNames) of(task int) record.Piece {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.pieces[task].Stored() > 0 {
		return t.pieces[task]
	}
	random := rand.New(rand.NewPCG(^t.seed, uint64(task)))
	actions, things := strings.Fields(verbs), strings.Fields(nouns)
	table := message{}.nested(profileString, nil)
	for _, file := range [ownFiles]string{"solution", things[random.IntN(len(things))]} {
		table = table.nested(profileString, fmt.Appendf(nil, "/workspace/%s/%s.py", taskLabel(task), file))
	}
	for _, n := range random.Perm(len(actions) * len(things))[:ownFunctions] {
		table = table.nested(profileString, []byte(actions[n%len(actions)]+"_"+things[n/len(actions)]))
	}
	t.pieces[task] = t.cutter.Profile(table)
	return t.pieces[task]
}
