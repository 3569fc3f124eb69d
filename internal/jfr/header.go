package jfr

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"time"
)

const (
	headerSize = 68
	// maxWeight is 13 days, or a pebibyte.
	maxWeight = 1 << 50
)

// header starts a chunk. From JDK 14 it is rewritten at each flush, and before that once, at the end.
type header struct {
	size, metadata             int64
	startNanos, startTicks, hz int64
	duration                   time.Duration
	// generation is 0 once the chunk is finished.
	generation byte
}

// readHeader returns the zero header while there is none that can be used.
func readHeader(file io.ReaderAt, at int64) (header, error) {
	var raw [headerSize]byte
	if n, err := file.ReadAt(raw[:], at); n < headerSize {
		if errors.Is(err, io.EOF) {
			err = nil
		}
		return header{}, err
	}
	if !Sniff(raw[:]) {
		return header{}, fmt.Errorf("%w: no chunk starts at byte %d", errCorrupt, at)
	}
	if major := binary.BigEndian.Uint16(raw[4:]); major != 1 && major != 2 {
		return header{}, fmt.Errorf("JFR format %d.%d cannot be read, only those of OpenJDK 8u262 and later", major, binary.BigEndian.Uint16(raw[6:]))
	}
	word := func(offset int) int64 { return int64(binary.BigEndian.Uint64(raw[offset:])) }
	h := header{size: word(8), metadata: word(24), startNanos: word(32), startTicks: word(48), hz: word(56), duration: time.Duration(word(40)), generation: raw[64]}
	const beingRewritten = 255
	if h.generation == beingRewritten || h.metadata == 0 {
		return header{}, nil
	}
	return h, nil
}

func (h *header) valid() bool {
	return h.metadata >= headerSize && h.metadata < h.size && h.size <= math.MaxUint32 && h.hz > 0
}

// clock turns a chunk's ticks into time.
type clock struct {
	startNanos, startTicks int64
	nanosPerTick           float64
}

// clock takes the ticks of the chunk's latest checkpoint, which the JVM writes just before it sets the duration.
// Where ticks are the processor's cycles their stated rate is an estimate, whose error would grow through the chunk.
func (h *header) clock(lastTicks int64) clock {
	c := clock{h.startNanos, h.startTicks, 1e9 / float64(h.hz)}
	measured := float64(h.duration) / float64(lastTicks-h.startTicks)
	if h.hz != 1e9 && h.duration > 5*time.Second && math.Abs(measured/c.nanosPerTick-1) < 0.1 {
		c.nanosPerTick = measured
	}
	return c
}

func (c *clock) span(ticks int64) time.Duration {
	return time.Duration(min(max(float64(ticks)*c.nanosPerTick, -maxWeight), maxWeight))
}

func (c *clock) time(ticks uint64) time.Time {
	return time.Unix(0, c.startNanos).Add(c.span(int64(ticks) - c.startTicks))
}
