package profiles

import (
	"bytes"
	"math"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/sandprof/sandprof/window"
)

// Folded reads a stack on each line, root first, and then its count.
func Folded(data []byte, options Options) (*Profile, error) {
	p := newProfile("folded text", data, options)
	survey := surveyFolded(data)
	if survey.lines > 1 && survey.pairs == survey.lines {
		p.failf("its lines have two counts, as in a difference; give the two profiles, with --diff")
	}
	// As samples, so great a mean would be a quarter of an hour in each stack.
	const leastNanoseconds = 1e5
	if options.Count == (Value{}) && survey.total >= leastNanoseconds*float64(max(survey.lines, 1)) {
		options.Count = Value{CPU: time.Nanosecond}
		p.note(window.TopicStacks, "the profile's counts are so great that they were taken for nanoseconds of CPU, as sandprof writes them; --unit says otherwise")
	}
	unit := p.count(options)
	p.folded(data, unit, true, unit.Samples == 0 && survey.rooted == survey.lines)
	return p.finish()
}

// lines reads Pyroscope's format of one sample on each line.
func lines(data []byte, options Options) (*Profile, error) {
	p := newProfile("lines", data, options)
	p.folded(data, p.count(options), false, false)
	return p.finish()
}

func (p *Profile) folded(data []byte, unit Value, counted, rooted bool) {
	known, number := map[string]*window.Frame{}, 0
	for line := range bytes.Lines(data) {
		if number++; p.err != nil {
			return
		}
		if line = bytes.TrimSpace(line); isRemark(line) {
			continue
		}
		count, valid := 1.0, true
		if counted {
			line, count, valid = cutCount(line)
		}
		if !valid {
			p.failf("line %d does not end with a count, such as 120, but with %q", number, line[max(len(line)-24, 0):])
		}
		program, line := cutProgram(line, rooted)
		at := p.program(program)
		for name := range bytes.SplitSeq(line, []byte(";")) {
			if name = bytes.TrimSpace(name); len(name) == 0 || p.err != nil {
				continue
			}
			frame := known[string(name)]
			if frame == nil && p.spend(entryCost+len(name)) {
				frame = p.frame(foldedFrame(name))
				known[string(name)] = frame
			}
			at = p.callee(at, frame)
		}
		p.add(at, unit.times(count))
	}
}

func isRemark(line []byte) bool {
	return len(line) == 0 || line[0] == '#' && !bytes.ContainsRune(line, ';')
}

// cutCount takes a fraction, as flamegraph.pl does. It leaves the line whole if there is no count.
func cutCount(line []byte) (stack []byte, count float64, valid bool) {
	const longest = 32
	at := bytes.LastIndexAny(line, " \t") + 1
	if digits := line[at:]; len(digits) > 0 && len(digits) <= longest && len(bytes.Trim(digits, "0123456789.")) == 0 {
		if count, err := strconv.ParseFloat(string(digits), 64); err == nil {
			return bytes.TrimSpace(line[:at]), count, true
		}
	}
	return line, 0, false
}

// cutProgram also reads py-spy's frames `process 12:"COMMAND"`, of which only the program is kept: arguments may be secret.
func cutProgram(line []byte, rooted bool) (program string, rest []byte) {
	for bytes.HasPrefix(line, []byte("process ")) {
		command, quoted := bytes.CutPrefix(bytes.TrimLeft(line[len("process "):], "0123456789"), []byte(`:"`))
		if !quoted {
			break
		}
		command, line, _ = bytes.Cut(command, []byte(`";`))
		command, _, _ = bytes.Cut(bytes.TrimSuffix(command, []byte(`"`)), []byte(" "))
		program, rooted = path.Base(string(command)), false
	}
	if rooted {
		first, rest, _ := bytes.Cut(line, []byte(";"))
		return string(first), rest
	}
	return program, line
}

// foldedFrame drops async-profiler's mark of how a frame was compiled, which would part a function from itself.
func foldedFrame(name []byte) window.Frame {
	if at := len(name) - len("_[j]"); at > 0 && bytes.HasPrefix(name[at:], []byte("_[")) && name[len(name)-1] == ']' {
		name = name[:at]
	}
	function, file, line := SplitFrame(name)
	return window.Frame{Function: strings.ReplaceAll(string(function), `\x3b`, ";"), File: string(file), Line: line}
}

// SplitFrame reads "function", "function (file)" or "function (file:line)".
func SplitFrame(name []byte) (function, file []byte, line int) {
	at := bytes.LastIndex(name, []byte(" ("))
	if at <= 0 || name[len(name)-1] != ')' || !bytes.ContainsAny(name[at:], "./") && name[at+2] != '<' {
		return name, nil, 0
	}
	function, file = name[:at], name[at+2:len(name)-1]
	colon := bytes.LastIndexByte(file, ':')
	if digits := file[colon+1:]; colon > 0 && len(digits) > 0 && len(digits) <= 10 && len(bytes.Trim(digits, "0123456789")) == 0 {
		if n, err := strconv.Atoi(string(digits)); err == nil && n <= math.MaxInt32 {
			file, line = file[:colon], n
		}
	}
	return function, file, line
}

// foldedSurvey counts the lines that have a count, two, several frames, and a first frame that may be a program.
type foldedSurvey struct {
	lines, counted, pairs, stacked, rooted int
	total                                  float64
}

func surveyFolded(data []byte) (s foldedSurvey) {
	for line := range bytes.Lines(data) {
		if line = bytes.TrimSpace(line); isRemark(line) {
			continue
		}
		stack, count, valid := cutCount(line)
		if s.lines++; !valid {
			continue
		}
		s.counted, s.total = s.counted+1, s.total+count
		if _, _, second := cutCount(stack); second {
			s.pairs++
		}
		first, _, several := bytes.Cut(stack, []byte(";"))
		if several || bytes.HasSuffix(stack, []byte(")")) {
			s.stacked++
		}
		if several && !bytes.ContainsAny(first, "/(") || window.IsBracketed(string(first)) {
			s.rooted++
		}
	}
	return s
}

func isFolded(data []byte) bool {
	s := surveyFolded(data)
	return s.stacked > 0 && 2*s.counted >= s.lines
}
