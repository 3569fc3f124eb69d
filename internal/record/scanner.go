package record

import "bytes"

// Scanner finds the intact records in the bytes written to it, and steps over
// damage by looking for the next frame whose checksum matches.
type Scanner struct {
	// Found gets each record. It must not keep the slice.
	Found func(record []byte)
	// Damaged counts what was stepped over: one for each frame that failed, and
	// one for other bytes where a frame was due.
	Damaged int

	buffer   []byte
	offset   int64 // of buffer[0]
	skipping bool  // the bytes at hand belong to damage that has been counted
	wasted   int64 // bytes checksummed in vain
}

// maxWaste bounds the bytes checksummed in vain for each byte of input. A file
// of nothing but headers that claim the largest size would else take hours.
const maxWaste = 16

// Write implements io.Writer. It never fails.
func (s *Scanner) Write(data []byte) (int, error) {
	s.buffer = append(s.buffer, data...)
	s.scan(false)
	return len(data), nil
}

// Finish ends the input, and counts a record that it cuts short.
func (s *Scanner) Finish() { s.scan(true) }

func (s *Scanner) scan(atEnd bool) {
	rest := s.buffer
	for len(rest) > 0 {
		used := s.step(rest, atEnd)
		if used == 0 {
			break
		}
		rest = rest[used:]
		s.offset += int64(used)
	}
	if len(rest) < len(s.buffer) {
		s.buffer = append(s.buffer[:0], rest...)
	}
}

// step deals with the start of data, and returns the bytes used, or 0 to wait for more.
func (s *Scanner) step(data []byte, atEnd bool) int {
	if start := bytes.Index(data, []byte(magic)); start != 0 {
		if start < 0 && atEnd {
			start = len(data)
		} else if start < 0 {
			start = max(len(data)-len(magic)+1, 0)
		}
		if start > 0 && !s.skipping {
			s.skipping = true
			s.Damaged++
		}
		return start
	}

	size := int64(headerSize)
	if len(data) >= headerSize {
		size = declaredSize(data)
	}
	whole := size <= int64(len(data))
	if !whole && !atEnd && size <= MaxSize {
		return 0
	}
	if whole && size <= MaxSize && s.wasted <= maxWaste*(s.offset+MaxSize) {
		if checksumMatches(data[:size]) {
			s.skipping = false
			s.Found(data[:size])
			return int(size)
		}
		s.wasted += size
	}
	s.skipping = true
	s.Damaged++
	return len(magic)
}
