package job

import (
	"cmp"
	"slices"
	"time"

	"github.com/sandprof/sandprof/window"
)

// silence is how long before the latest of a job a sandbox must have been heard last, to count as killed. An idle agent speaks each minute.
const silence = 5 * time.Minute

// Tally takes a job's sandboxes one at a time. It keeps 64 bytes for each, and the ids of one task.
type Tally struct {
	question Question
	latest   window.Instant
	answer   Answer

	samples [len(figures)][]sample
	task    string
	// rollouts are those of task.
	rollouts []rollout
	overlap  overlap
}

// sample is one figure of one sandbox, so far if it is running.
type sample struct {
	value   float64
	running bool
}

// NewTally needs the last instant at which any of the sandboxes was heard.
func NewTally(q Question, latest window.Instant) *Tally {
	t := &Tally{question: q, latest: latest, overlap: overlap{instants: map[int64]*instant{}}}
	t.answer.Tasks = Tasks{Label: q.TaskLabel, LeastRollouts: leastRollouts, Outliers: []Outlier{}}
	return t
}

// Add takes a sandbox, and keeps nothing of life. Those of one task must come in a row; task is empty for none.
func (t *Tally) Add(id, task string, life *Life) {
	t.add(id, task, life, t.latest.Sub(life.End) > silence)
}

// AddBehind is Add for a life that lacks stored windows. Its silence is the collector's, so it is not taken for an end.
func (t *Tally) AddBehind(id, task string, life *Life) { t.add(id, task, life, false) }

func (t *Tally) add(id, task string, life *Life, silent bool) {
	if task != t.task || task == "" {
		t.closeTask()
		t.task = task
	}
	a, one := &t.answer, rollout{id: id}
	if a.Sandboxes++; life.open() && silent {
		a.Silent++
	} else if life.open() {
		a.Running, one.running = a.Running+1, true
	}
	if start, end := life.Start.Time().UTC(), life.End.Time().UTC(); life.timed() {
		if a.Start.IsZero() || start.Before(a.Start) {
			a.Start = start
		}
		if end.After(a.End) {
			a.End = end
		}
	}
	for i, f := range figures {
		if one.values[i], one.known[i] = life.figure(f); one.known[i] {
			t.samples[i] = append(t.samples[i], sample{one.values[i], one.running})
		}
	}
	if task != "" {
		t.rollouts = append(t.rollouts, one)
	}
	t.overlap.add(life, &t.question)
}

func (t *Tally) closeTask() {
	t.overlap.closeTask()
	if len(t.rollouts) > 0 {
		t.answer.Tasks.judge(t.task, t.rollouts)
	}
	t.rollouts = t.rollouts[:0]
}

// Answer ends the tally.
func (t *Tally) Answer() *Answer {
	t.closeTask()
	a := t.answer
	a.Percentiles = []Percentiles{}
	for i, f := range figures {
		if len(t.samples[i]) > 0 {
			a.Percentiles = append(a.Percentiles, percentilesOf(f, t.samples[i]))
		}
	}
	a.Density = t.overlap.density(t.question.Node)
	return &a
}

// OfStreams answers for the sandboxes that touch the question's range, each over its whole life.
func OfStreams(streams []*window.Stream, q Question) *Answer {
	type sandbox struct {
		id, task   string
		streams    []*window.Stream
		start, end window.Instant
		// hosted means that task is the host's word, which counts over the guest's.
		hosted bool
	}
	byID := map[string]*sandbox{}
	var all []*sandbox
	for _, s := range streams {
		one := byID[s.Sandbox.ID]
		if one == nil {
			one = &sandbox{id: s.Sandbox.ID, start: s.Windows[0].Start}
			byID[one.id], all = one, append(all, one)
		}
		if task := s.Sandbox.Labels[q.TaskLabel]; task != "" && (s.FromHost() || !one.hosted) {
			one.task, one.hosted = task, s.FromHost()
		}
		one.streams = append(one.streams, s)
		for _, w := range s.Windows {
			one.start, one.end = min(one.start, w.Start), max(one.end, w.End())
		}
	}
	all = slices.DeleteFunc(all, func(one *sandbox) bool { return one.end < q.From || q.To != 0 && one.start >= q.To })
	slices.SortFunc(all, func(a, b *sandbox) int { return cmp.Or(cmp.Compare(a.task, b.task), cmp.Compare(a.id, b.id)) })
	var latest window.Instant
	for _, one := range all {
		latest = max(latest, one.end)
	}
	t := NewTally(q, latest)
	for _, one := range all {
		var life Life
		life.Add(one.streams...)
		t.Add(one.id, one.task, &life)
	}
	return t.Answer()
}
