package profiles

import (
	"bytes"
	"path"
	"strconv"
	"strings"

	"github.com/sandprof/sandprof/window"
)

func isSnapshot(data []byte) bool {
	return len(data) > 0 && data[0] == opProto && bytes.Contains(data[:min(len(data), 32)], []byte("tracemalloc"))
}

// snapshot reads what tracemalloc's Snapshot.dump writes.
func snapshot(data []byte, options Options) (*Profile, error) {
	p := newProfile("tracemalloc snapshot", data, options)
	state := p.unpickle(data)
	if state.get("traceback_limit").number == 0 {
		p.failf("it is not what Snapshot.dump writes")
	}
	// Traces share their tracebacks.
	known := map[*pickled]*call{}
	for _, trace := range state.get("traces").get("_traces").items {
		const size, traceback = 1, 2 // after the domain
		if len(trace.items) <= traceback {
			p.failf("a trace has no traceback")
		}
		if p.err != nil {
			break
		}
		frames := trace.items[traceback]
		if known[frames] == nil {
			known[frames] = p.traceback(frames.items)
		}
		p.add(known[frames], Value{Held: trace.items[size].number})
	}
	return p.finish()
}

func (p *Profile) traceback(innermostFirst []*pickled) *call {
	at := p.program(python)
	for i := len(innermostFirst) - 1; i >= 0 && p.err == nil; i-- {
		if place := innermostFirst[i].items; len(place) == 2 {
			at = p.callee(at, p.lineFrame(place[0].text, int(place[1].number)))
		} else {
			p.failf("a frame is not a file and a line")
		}
	}
	return at
}

// lineFrame names a frame after its place, since tracemalloc knows no functions.
func (p *Profile) lineFrame(file string, line int) *window.Frame {
	file = clip(file)
	return p.frame(window.Frame{Function: path.Base(file) + ":" + strconv.Itoa(line), File: file, Line: line})
}

const statisticSize = ": size="

func isStatistics(data []byte) bool {
	_, rest, _ := bytes.Cut(data, []byte(statisticSize))
	line, _, _ := bytes.Cut(rest, []byte("\n"))
	return bytes.Contains(line, []byte(", count=")) && bytes.Contains(line, []byte("B"))
}

// statistics reads printed tracemalloc statistics, "a.py:3: size=196 KiB, count=8", among other output.
func statistics(data []byte, options Options) (*Profile, error) {
	p := newProfile("tracemalloc statistics", data, options)
	number := 0
	for line := range bytes.Lines(data) {
		if number++; p.err != nil || !isStatistics(line) {
			continue
		}
		place, rest, _ := strings.Cut(strings.TrimSpace(string(line)), statisticSize)
		colon := strings.LastIndexByte(place, ':')
		at, err := strconv.Atoi(place[colon+1:])
		size, valid := printedSize(rest)
		if colon < 0 || err != nil || !valid {
			p.failf("line %d is not like a.py:3: size=196 KiB, count=8", number)
			continue
		}
		p.add(p.callee(p.program(python), p.lineFrame(place[:colon], at)), Value{Held: 1}.times(size))
	}
	p.note(window.TopicAllocations, "printed statistics are rounded, and have only the lines that were printed; Snapshot.dump keeps all, with stacks")
	return p.finish()
}

func printedSize(text string) (bytes float64, valid bool) {
	digits, rest, _ := strings.Cut(text, " ")
	size, err := strconv.ParseFloat(digits, 64)
	for _, unit := range [...]string{"B", "KiB", "MiB", "GiB", "TiB"} {
		if strings.HasPrefix(rest, unit) {
			return size, err == nil && size >= 0
		}
		size *= 1024
	}
	return 0, false
}
