package pyroscope

import (
	"encoding/hex"
	"slices"
	"strings"
	"time"

	"github.com/google/pprof/profile"

	"github.com/sandprof/sandprof/window"
)

const (
	// The server's defaults: a profile's samples and depth, and the burst of bytes that a tenant may send.
	mostSamples, mostDepth, mostBytes = 16_000, 1000, 2_000_000
	// nominalRate is only a label: the values are CPU time.
	nominalRate = 100
)

// split divides a window's samples into parts that the server takes.
func split(w *window.Window) (parts [][]*profile.Sample) {
	if w.Stacks == nil {
		return nil
	}
	samples := slices.DeleteFunc(slices.Clone(w.Stacks.Sample), func(s *profile.Sample) bool { return !window.Ran(s) })
	if len(samples) == 0 {
		return nil
	}
	// These overstate what a sample, a level of its stack and a location take before compression.
	const sampleBytes, levelBytes, locationBytes = 512, 3, 48
	start, size, seen := 0, 0, map[*profile.Location]bool{}
	for i, sample := range samples {
		if i-start == mostSamples || size > mostBytes/2 {
			parts, start, size = append(parts, samples[start:i]), i, 0
			clear(seen)
		}
		size += min(sampleBytes, 24+64*len(sample.Label)) + levelBytes*len(sample.Location)
		for _, location := range sample.Location {
			for _, line := range location.Line {
				if !seen[location] {
					size += locationBytes + len(line.Function.Name) + len(line.Function.Filename)
				}
			}
			seen[location] = true
		}
	}
	return append(parts, samples[start:])
}

// profileOf gives each part a time of its own, since the server keeps one profile of a series at a time.
func profileOf(w *window.Window, samples []*profile.Sample, part int) *profile.Profile {
	builder := window.NewStackBuilder()
	for _, sample := range samples {
		stack := window.AppendFrames(nil, sample)
		for i, frame := range stack {
			stack[i] = frame.Plain()
		}
		if len(stack) > mostDepth {
			// The server would cut the end that matters.
			stack = slices.Concat(stack[:1], []window.Frame{{Function: window.FrameTruncated}}, stack[len(stack)-mostDepth+2:])
		}
		var labels []window.Mark
		for kind, names := range sample.Label {
			if kind != string(window.KindSpan) {
				labels = append(labels, window.Mark{Kind: window.Kind(kind), Name: strings.Join(names, ", ")})
			}
		}
		if span := window.SpanOf(sample); !span.IsZero() {
			labels = append(labels, window.Mark{Kind: "span_id", Name: hex.EncodeToString(span.Span[:])})
		}
		builder.Add(stack, sample.Value[window.ValueSamples], sample.Value[window.ValueCPU], labels...)
	}
	p := window.CPUProfile(builder.Profile())
	p.TimeNanos, p.DurationNanos, p.Period = int64(w.Start)+int64(part), int64(w.Wall), int64(time.Second/nominalRate)
	return p
}
