package decode

import (
	"bytes"
	"time"

	"github.com/sandprof/sandprof/internal/profiles"
	"github.com/sandprof/sandprof/window"
)

// folded reads one stack a line, root first. If counted, a line ends with its number of samples.
func (d *decoder) folded(p *profile, text []byte, counted bool, perSample time.Duration) {
	var stack []*frame
	known, number := map[string]*frame{}, 0
	for line := range bytes.Lines(text) {
		if number++; !d.step(1) {
			return
		}
		if line = bytes.TrimSpace(line); len(line) == 0 {
			continue
		}
		samples := uint64(1)
		if counted {
			at := bytes.LastIndexAny(line, " \t") + 1
			count, valid := whole(line[at:])
			if !valid {
				d.failf("line %d does not end with a count of samples: give format=pprof for a pprof file", number)
			}
			line, samples = line[:at], count
		}
		stack = stack[:0]
		for name := range bytes.SplitSeq(line, []byte(";")) {
			if len(stack) == maxLevels {
				d.tooMany("frames in one stack", maxLevels)
			}
			if !d.step(1) {
				return
			}
			if name = bytes.TrimSpace(name); len(name) > 0 {
				stack = append(stack, d.foldedFrame(known, name))
			}
		}
		d.addSample(p, &p.tags, stack, samples, samples, perSample)
	}
}

func (d *decoder) foldedFrame(known map[string]*frame, name []byte) *frame {
	if f := known[string(name)]; f != nil || !d.spend(entryCost+len(name), "frames") {
		return f
	}
	function, file, line := profiles.SplitFrame(name)
	f := d.frame(window.Frame{Function: d.text(function), File: d.text(file), Line: line})
	known[string(name)] = f
	return f
}

// whole reads a number without a sign, and allocates nothing for what is not one.
func whole(digits []byte) (n uint64, valid bool) {
	const longest = 19
	for _, digit := range digits {
		if digit < '0' || digit > '9' {
			return 0, false
		}
		n = 10*n + uint64(digit-'0')
	}
	return n, len(digits) > 0 && len(digits) <= longest
}
