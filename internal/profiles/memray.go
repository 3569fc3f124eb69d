package profiles

import (
	"bytes"
	"encoding/csv"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sandprof/sandprof/window"
)

const (
	python     = "python"
	memrayHeld = "Memray's bytes are those in use at the peak, or else those that --leaks or --temporary-allocations chose"
	memrayRaw  = "this is Memray's own capture; convert it with: memray transform csv FILE"
)

// isMemrayCapture looks a little way in, since a capture is mostly in an LZ4 frame.
func isMemrayCapture(data []byte) bool {
	return bytes.HasPrefix(data, []byte("memray\x00")) ||
		bytes.HasPrefix(data, []byte("\x04\x22\x4d\x18")) && bytes.Contains(data[:min(len(data), 64)], []byte("memray"))
}

// memrayCSV reads the output of memray transform csv.
func memrayCSV(data []byte, options Options) (*Profile, error) {
	p := newProfile("Memray CSV", data, options)
	// The reader takes some words for each field of a row.
	separator := separatorOf(data)
	p.spend(64 * bytes.Count(data, []byte{separator}))
	rows := csv.NewReader(bytes.NewReader(data))
	rows.Comma, rows.FieldsPerRecord, rows.TrimLeadingSpace = rune(separator), -1, separator != '\t'
	allocatorAt, sizeAt, stackAt, columns := 0, 0, 0, 0
	var stack []*window.Frame
	for p.err == nil {
		row, err := rows.Read()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			p.failf("%w", err)
			break
		}
		line, _ := rows.FieldPos(0)
		if strings.TrimSpace(strings.Join(row, "")) == "" {
			continue
		}
		if columns == 0 {
			find := func(name string) int {
				return slices.IndexFunc(row, func(cell string) bool { return strings.EqualFold(strings.TrimSpace(cell), name) })
			}
			if allocatorAt, sizeAt, stackAt, columns = max(find("allocator"), 0), find("size"), find("stack_trace"), len(row); min(sizeAt, stackAt) < 0 {
				p.failf("its first line must name the columns size and stack_trace, as Memray writes it")
			}
			continue
		} else if len(row) != columns {
			p.failf("line %d has %d fields, and the first has %d", line, len(row), columns)
			break
		}
		size, err := strconv.ParseInt(strings.TrimSpace(row[sizeAt]), 10, 64)
		if err != nil || size < 0 {
			p.failf("the size on line %d is %.32q, not a number of bytes", line, row[sizeAt])
		}
		if row[allocatorAt] == "" || strings.HasPrefix(strings.ToLower(row[allocatorAt]), "total") {
			p.failf("line %d names no allocator; take out any row of totals", line)
		}
		stack = stack[:0]
		// A C++ name may hold the separator, as operator| does.
		for rest := strings.TrimSpace(row[stackAt]); rest != "" && p.err == nil; {
			from := max(strings.IndexByte(rest, ';'), 0)
			tail, next, _ := strings.Cut(rest[from:], "|")
			frame, valid := placedFrame(rest[:from+len(tail)], ";")
			if !valid {
				p.failf("a frame on line %d is %.64q, not function;file;line", line, rest)
			}
			stack, rest = append(stack, p.frame(frame)), next
			p.spend(1)
		}
		p.add(p.under(p.program(python), stack), Value{Held: size})
	}
	p.note(window.TopicAllocations, memrayHeld)
	return p.finish()
}

// separatorOf goes by the first line, since a spreadsheet may have saved the file.
func separatorOf(data []byte) byte {
	header, _, _ := bytes.Cut(bytes.TrimSpace(data), []byte("\n"))
	if at := bytes.IndexAny(header, ",;\t"); at >= 0 {
		return header[at]
	}
	return ','
}

// placedFrame reads a function, a file and a line.
func placedFrame(text, separator string) (_ window.Frame, valid bool) {
	function, place, _ := strings.Cut(text, separator)
	at := strings.LastIndex(place, separator)
	line, err := strconv.Atoi(place[at+1:])
	return window.Frame{Function: function, File: place[:max(at, 0)], Line: line}, at >= 0 && err == nil
}

// memrayGprof2dot reads the output of memray transform gprof2dot.
func memrayGprof2dot(data []byte, options Options) (*Profile, error) {
	p := newProfile("Memray gprof2dot", data, options)
	var file struct {
		Costs     list[struct{ Unit string }]
		Functions list[struct{ Name, Module string }]
		Events    list[struct {
			Callchain []int
			Cost      []float64
		}]
	}
	if p.unmarshal(data, &file) && (len(file.Costs) == 0 || file.Costs[0].Unit != "bytes") {
		p.failf("its costs are not in bytes")
	}
	var frames []*window.Frame
	for _, f := range file.Functions {
		frames = append(frames, p.frame(window.Frame{Function: f.Name, File: f.Module}))
	}
	for i, event := range file.Events {
		if len(event.Cost) == 0 || slices.ContainsFunc(event.Callchain, func(at int) bool { return at < 0 || at >= len(frames) }) {
			p.failf("event %d has no cost, or a function that is not listed", i)
			break
		}
		at := p.program(python)
		for _, index := range slices.Backward(event.Callchain) {
			at = p.callee(at, frames[index])
		}
		p.add(at, Value{Held: 1}.times(event.Cost[0]))
	}
	p.note(window.TopicAllocations, memrayHeld)
	return p.finish()
}

// memrayStats reads the output of memray stats --json.
func memrayStats(data []byte, options Options) (*Profile, error) {
	p := newProfile("Memray statistics", data, options)
	var file struct {
		Total int64 `json:"total_bytes_allocated"`
		Top   list[struct {
			Location string
			Size     int64
		}] `json:"top_allocations_by_size"`
		Metadata struct {
			Start string `json:"start_time"`
			End   string `json:"end_time"`
		}
	}
	p.unmarshal(data, &file)
	for _, top := range file.Top {
		frame, valid := placedFrame(top.Location, ":")
		if !valid {
			frame = window.Frame{Function: top.Location}
		}
		p.add(p.callee(p.program(python), p.frame(frame)), Value{Allocated: top.Size})
	}
	if file.Total > p.Total.Allocated {
		p.add(p.callee(p.program(python), p.frame(window.Frame{Function: window.FrameTruncated})), Value{Allocated: file.Total - p.Total.Allocated})
	}
	const layout = time.DateTime + "Z07:00"
	start, startErr := time.Parse(layout, file.Metadata.Start)
	if end, err := time.Parse(layout, file.Metadata.End); err == nil && startErr == nil {
		p.setTime(window.InstantOf(start), end.Sub(start))
	}
	p.note(window.TopicAllocations, "Memray's statistics name only the few lines that allocated most, without their callers; memray transform csv has stacks")
	return p.finish()
}

func isMemrayCSV(text []byte) bool {
	for line := range bytes.Lines(bytes.ToLower(text[:min(len(text), 256)])) {
		if bytes.Contains(line, []byte("num_allocations")) && bytes.Contains(line, []byte("stack_trace")) {
			return true
		}
	}
	return false
}
