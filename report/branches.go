package report

import (
	"cmp"
	"slices"
	"time"

	"github.com/sandprof/sandprof/window"
)

// Snapshots is what a sandbox's checkpoints cost, and the branches that were restored from them.
type Snapshots struct {
	Checkpoints *Checkpoints `json:"checkpoints,omitempty"`
	// Breaks counts the pauses, restores and clock jumps that the agent noticed by itself.
	Breaks int `json:"breaks,omitempty"`
	// BranchTree has the segments of each run that forked, every one before its children.
	BranchTree []Segment `json:"branch_tree,omitempty"`
}

// Checkpoints sums the calls that were marked as checkpoints and restores.
type Checkpoints struct {
	// Mode is full or incremental, if the agent was told. With full, CPUSeconds is the program "[checkpoints]".
	Mode        string  `json:"mode,omitempty"`
	Count       int64   `json:"count"`
	Restores    int64   `json:"restores"`
	CPUSeconds  float64 `json:"cpu_seconds"`
	WallSeconds float64 `json:"wall_seconds"`
}

// Segment is a stretch of history that does not fork. A branch ends with one, and has its name.
type Segment struct {
	Name   string `json:"name"`
	Parent string `json:"parent,omitempty"`
	// Branches counts those that run through it: 1 for the end of a branch, more for a shared past.
	Branches int `json:"branches"`
	// These are its own, so over all segments each counts once.
	WallSeconds      float64 `json:"wall_seconds"`
	CPUSeconds       float64 `json:"cpu_seconds"`
	RSSPeakBytes     int64   `json:"rss_peak_bytes,omitempty"`
	SandboxPeakBytes int64   `json:"sandbox_peak_bytes,omitempty"`
	RSSGiBHours      float64 `json:"rss_gib_hours,omitempty"`
	SandboxGiBHours  float64 `json:"sandbox_gib_hours,omitempty"`
	// TotalCPUSeconds adds that of the segments that it follows.
	TotalCPUSeconds float64 `json:"total_cpu_seconds"`
	// Finished is false for a branch that was abandoned, or still runs.
	Finished bool `json:"finished"`
	ExitCode *int `json:"exit_code,omitempty"`
}

func (h *history) snapshots() (s Snapshots) {
	var c Checkpoints
	var cpu, wall time.Duration
	for _, p := range h.windows {
		c.Mode = cmp.Or(p.Sandbox.Checkpoints, c.Mode)
		for _, a := range p.Marks.Activities {
			switch a.Kind {
			case window.KindCheckpoint:
				c.Count = plus(c.Count, a.Calls)
			case window.KindRestore:
				c.Restores = plus(c.Restores, a.Calls)
			default:
				continue
			}
			cpu, wall = plus(cpu, a.CPU-a.Nested), plus(wall, a.Wall)
		}
	}
	for _, r := range h.runs {
		s.Breaks += r.breaks()
		if r.Branches > 1 {
			s.BranchTree = append(s.BranchTree, segmentsOf(r.Segments())...)
		}
	}
	if c.CPUSeconds, c.WallSeconds = cpu.Seconds(), wall.Seconds(); c.Count+c.Restores > 0 || wall > 0 || len(s.BranchTree) > 0 {
		s.Checkpoints = &c
	}
	return s
}

// breaks leaves out those that a checkpoint's mark made, which take no time.
func (r run) breaks() (count int) {
	ends := map[window.ID]window.Instant{}
	for _, w := range r.Windows {
		end, follows := ends[w.Parent]
		if ends[w.LastID()] = w.End(); w.AfterBreak && (w.Paused+w.Unobserved > 0 || follows && w.Start != end) {
			count++
		}
	}
	return count
}

// segmentsOf lists a tree depth first.
func segmentsOf(tree window.Tree) (listed []Segment) {
	all := make([]Segment, len(tree))
	var waiting []int
	for i, segment := range tree {
		s := &all[i]
		*s = measure(segment)
		if segment.Parent < 0 {
			waiting = append(waiting, i)
			continue
		}
		parent := &all[segment.Parent]
		s.Parent, s.TotalCPUSeconds = parent.Name, parent.TotalCPUSeconds+s.CPUSeconds
	}
	for i, segment := range slices.Backward(tree) {
		if all[i].Branches = max(all[i].Branches, 1); segment.Parent >= 0 {
			all[segment.Parent].Branches += all[i].Branches
		}
	}
	for slices.Reverse(waiting); len(waiting) > 0; {
		at := waiting[len(waiting)-1]
		listed, waiting = append(listed, all[at]), waiting[:len(waiting)-1]
		for _, child := range slices.Backward(tree[at].Children) {
			waiting = append(waiting, child)
		}
	}
	return listed
}

func measure(segment window.Segment) Segment {
	s := Segment{Name: segment.Name}
	var wall, cpu time.Duration
	add := func(gauge *window.Gauge, peak *int64, gibHours *float64) {
		if gauge != nil {
			*peak, *gibHours = max(*peak, gauge.Peak), *gibHours+float64(gauge.ByteSeconds)/byteSecondsPerGiBHour
		}
	}
	for _, w := range segment.Windows {
		wall, cpu = plus(wall, w.Wall), plus(cpu, w.CPU())
		add(w.Memory.RSS, &s.RSSPeakBytes, &s.RSSGiBHours)
		add(w.Memory.Sandbox, &s.SandboxPeakBytes, &s.SandboxGiBHours)
		if s.Finished = w.Last; w.Exit != nil {
			s.ExitCode = new(w.Exit.Code)
		}
	}
	s.WallSeconds, s.CPUSeconds, s.TotalCPUSeconds = wall.Seconds(), cpu.Seconds(), cpu.Seconds()
	return s
}
