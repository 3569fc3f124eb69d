package render

import "time"

// Timeline is CPU and memory in equal steps of time, with the marks. TimelineData in timeline.js is its twin.
type Timeline struct {
	Length time.Duration `json:"length"`
	// Cores is each step's mean. The others are its highest, in bytes, and 0 where unknown.
	Cores   []float64 `json:"cores"`
	RSS     []int64   `json:"rss"`
	Heap    []int64   `json:"heap"`
	Live    []int64   `json:"live"`
	Sandbox []int64   `json:"sandbox"`
	// These are the machinery's, and nil unless a host has measured them.
	OverheadCores []float64         `json:"overheadCores,omitempty"`
	Overhead      []int64           `json:"overhead,omitempty"`
	Marks         []TimelineMark    `json:"marks,omitempty"`
	Stretches     []TimelineStretch `json:"stretches"`
}

// TimelineStretch ties a place on the timeline to the clock, which runs on with it until the next.
type TimelineStretch struct {
	Start time.Duration `json:"start"`
	// At is in microseconds since 1970, which a script can hold exactly.
	At int64 `json:"at"`
}

// TimelineMark is a call, an event, or several of one name that lie close together.
type TimelineMark struct {
	Kind   string        `json:"kind"`
	Name   string        `json:"name"`
	Start  time.Duration `json:"start"`
	Length time.Duration `json:"length"`
	Calls  int64         `json:"calls"`
	// Chosen means that the graph is filtered to it.
	Chosen bool `json:"chosen,omitempty"`
}

// NewTimeline returns one with nothing in its steps.
func NewTimeline(length time.Duration, steps int) *Timeline {
	levels := func() []int64 { return make([]int64, steps) }
	return &Timeline{Length: length, Cores: make([]float64, steps), RSS: levels(), Heap: levels(), Live: levels(), Sandbox: levels()}
}
