package job

import (
	"encoding/binary"
	"math"
	"time"

	"github.com/sandprof/sandprof/window"
)

const mostCells = 256

// levels is a sandbox's highest memory in each cell of time. Cells are 2^Shift seconds long and aligned,
// and are joined in pairs as the life grows, so the order in which readings come does not matter.
type levels struct {
	// First is the number of the first cell, counted from 1970.
	First int64  `json:"first"`
	Shift uint8  `json:"shift,omitempty"`
	Cells []byte `json:"cells"`
}

// cell has a size in its low bits, as 6 bits of exponent and 7 of mantissa, and above them who saw the sandbox at work.
type cell uint16

const (
	sizeBits   cell = 1<<13 - 1
	profiled   cell = 1 << 13
	guestAwake cell = 1 << 14
	hostAwake  cell = 1 << 15

	droppedBits, exponentBias = 45, 1023 << 7
)

// cellOf rounds up, by less than 1%.
func cellOf(bytes int64) cell {
	if bytes <= 1 {
		return 0
	}
	return cell((math.Float64bits(float64(bytes))+1<<droppedBits-1)>>droppedBits - exponentBias)
}

func (c cell) bytes() float64 {
	return math.Float64frombits((uint64(c&sizeBits) + exponentBias) << droppedBits)
}

func (c cell) join(other cell) cell { return max(c&sizeBits, other&sizeBits) | (c|other)&^sizeBits }

// waits believes an agent over the host, to which the agent itself is work.
func (c cell) waits() bool { return c&guestAwake == 0 && (c&profiled != 0 || c&hostAwake == 0) }

func (l *levels) count() int64 { return int64(len(l.Cells) / 2) }

func (l *levels) at(i int64) cell { return cell(binary.LittleEndian.Uint16(l.Cells[2*i:])) }

func (l *levels) join(i int64, c cell) {
	binary.LittleEndian.PutUint16(l.Cells[2*i:], uint16(l.at(i).join(c)))
}

func secondOf(at window.Instant) int64 { return int64(max(at, 0)) / int64(time.Second) }

// raise joins c to every cell that a stretch of time touches.
func (l *levels) raise(start window.Instant, wall time.Duration, c cell) {
	if wall <= 0 {
		return
	}
	first := secondOf(start)
	last := max(secondOf(start.Add(wall-1)), first)
	l.cover(first, last)
	for i := first >> l.Shift; i <= last>>l.Shift; i++ {
		l.join(i-l.First, c)
	}
}

// cover makes room for the seconds from first to last.
func (l *levels) cover(first, last int64) {
	old := *l
	if old.count() > 0 {
		first, last = min(first, old.First<<old.Shift), max(last, (old.First+old.count()-1)<<old.Shift)
	}
	for last>>l.Shift-first>>l.Shift >= mostCells {
		l.Shift++
	}
	l.First = first >> l.Shift
	size := 2 * int(last>>l.Shift-l.First+1)
	if l.Shift == old.Shift && l.First == old.First {
		l.Cells = append(l.Cells, make([]byte, size-len(l.Cells))...)
		return
	}
	l.Cells = make([]byte, size)
	for i := range old.count() {
		l.join((old.First+i)>>(l.Shift-old.Shift)-l.First, old.at(i))
	}
}
