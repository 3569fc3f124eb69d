package watch

import (
	"bufio"
	"bytes"
	"errors"
	"hash/crc32"
	"io"
	"slices"
	"time"

	"github.com/sandprof/sandprof/exporters/otlp"
	"github.com/sandprof/sandprof/exporters/stdout"
	"github.com/sandprof/sandprof/window/ring"
)

const (
	// A round reads about roundBytes of a file, or on to the end of a record that begins in them, which is within longestRecord.
	roundBytes, longestRecord = 2 << 20, 24 << 20
	bridgeBytes               = 64 << 10
	markBytes                 = 256
)

var errCutShort = errors.New("has no whole window: its lines are cut short, or some are missing")

// tail is how far a file has been read. It holds no part of a record, so thousands of files cost little:
// one that is still being written is read again from its start.
type tail struct {
	// from is where the next read begins, and mark the checksum of what lies before that.
	from int64
	mark uint32
	// doubted means that the last read left a record incomplete though it had a later one whole.
	doubted bool

	size       int64
	changed    time.Time
	unfinished bool
	seen       int
	// unreadable says why the file gives no records.
	unreadable error
}

// pass is the result of one read.
type pass struct {
	records [][]byte
	// end is how far it went, whole how far complete records reach, and resume where to go on if none is damaged.
	end, whole, resume int64
	damaged            int
	// lines has the pieces of a log's damaged records.
	lines *stdout.Scanner
}

// read offers the new records of a file, and returns the number of damaged ones that it has now left behind.
// mend is shown the incomplete ones, and returns those whose rest it knows.
func (t *tail) read(file io.ReaderAt, size int64, isRing bool, mend func(*stdout.Scanner) [][]byte, offer func([][]byte) bool) (damaged int) {
	// A log may have been cut and written anew, and an inode may be another file's by now.
	if size < t.from || markBefore(file, t.from) != t.mark {
		t.from, t.doubted = 0, false
	}
	scan := scanLog
	if isRing {
		scan = scanRing
	}
	p := scan(io.NewSectionReader(file, t.from, min(size-t.from, roundBytes)))
	if p.whole == 0 && (p.resume == 0 || p.damaged > 0) && t.from+p.end < size {
		p = scan(io.NewSectionReader(file, t.from, min(size-t.from, longestRecord)))
	}
	if p.lines != nil && p.damaged > 0 && p.end <= roundBytes {
		mended := mend(p.lines)
		p.records, p.damaged = append(p.records, mended...), p.damaged-len(mended)
	}
	// One may still be being written, but hardly several.
	if !isRing && t.from == 0 && len(p.records) == 0 && p.damaged > 2 {
		t.unreadable = errCutShort
	}
	cut := t.from+p.end < size && p.whole > 0
	if bridge := max(p.whole-bridgeBytes, 0); cut && p.damaged > 0 && !isRing {
		// The next read begins after the last whole record, among whose lines another agent's may have begun.
		across := scanLog(io.NewSectionReader(file, t.from+bridge, 2*bridgeBytes)).records
		p.records = append(p.records, slices.DeleteFunc(across, func(record []byte) bool {
			return slices.ContainsFunc(p.records, func(other []byte) bool { return bytes.Equal(record, other) })
		})...)
	}
	if t.size, t.unfinished = size, true; len(p.records) > 0 && !offer(p.records) {
		return 0
	}
	t.unfinished = t.from+p.end < size
	step := p.resume
	switch {
	case p.damaged == 0 || isRing:
	case cut:
		step = p.whole
	case p.whole == 0 && p.end < longestRecord:
		step = 0
	case !t.doubted && p.whole > 0:
		// Two agents' lines may be mixed, so the incomplete one gets a round in which to end.
		t.doubted, t.unfinished = true, true
		return 0
	default:
		step, damaged = p.whole, p.damaged
	}
	if step == 0 && p.end >= longestRecord {
		step = p.end
	}
	t.from, t.doubted = t.from+step, false
	t.mark = markBefore(file, t.from)
	return damaged
}

func markBefore(file io.ReaderAt, offset int64) uint32 {
	last := make([]byte, min(offset, markBytes))
	count, _ := file.ReadAt(last, offset-int64(len(last))) // a short read gives another sum
	return crc32.ChecksumIEEE(last[:count])
}

func scanRing(in *io.SectionReader) (p pass) {
	data, _ := io.ReadAll(in) // the rest is read with the next round
	p.damaged, _ = ring.Scan(bytes.NewReader(data), func(record []byte) {
		p.records = append(p.records, record)
		p.whole += int64(bytes.Index(data[p.whole:], record) + len(record))
	})
	p.end, p.resume = int64(len(data)), p.whole
	return p
}

func scanLog(in *io.SectionReader) (p pass) {
	found := func(record []byte) { p.records, p.whole = append(p.records, record), p.end }
	lines := stdout.NewScanner(found)
	both := io.MultiWriter(lines, &otlp.Scanner{Found: found})
	for reader := bufio.NewReaderSize(in, 64<<10); ; {
		line, err := reader.ReadSlice('\n')
		p.end += int64(len(line))
		_, _ = both.Write(line) // neither fails
		if err == nil {
			p.resume = p.end
		} else if len(line) < reader.Size() {
			break
		}
	}
	p.damaged, p.whole, p.lines = lines.Finish(), min(p.whole, p.resume), lines
	return p
}
