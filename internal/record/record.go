// Package record is the stored form of a window: a checksummed frame around two
// compressed sections, one of JSON and one of pprof. docs/formats.md has the layout.
package record

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
)

// Version is the format that this package writes, and the newest that it reads.
// The frame is the same in every version, so a newer record is told from a damaged one.
const Version = 1

// magic starts with a byte that UTF-8 never uses, so no text contains it.
const magic = "\xf5SPW"

// Offsets in the frame. The checksum covers all that follows it.
const (
	checksumAt = len(magic)
	versionAt  = checksumAt + 4
	lengthAt   = versionAt + 1
	headerSize = lengthAt + 4
)

// The most bytes in each section before compression, and in a whole record.
const (
	MaxJSON    = 4 << 20
	MaxProfile = 6 << 20
	MaxSize    = 12 << 20
)

// ErrNewer is the cause of the error for an intact record of a later version.
var ErrNewer = errors.New("written by a newer sandprof")

// Sum returns the id of the window that a record stores.
func Sum(record []byte) [16]byte {
	sum := sha256.Sum256(record)
	return [16]byte(sum[:16])
}

// Begins reports whether data starts as a record does.
func Begins(data []byte) bool { return bytes.HasPrefix(data, []byte(magic)) }

// seal fills in the header, for which the record's first bytes were left free.
func seal(record []byte) {
	copy(record, magic)
	record[versionAt] = Version
	binary.LittleEndian.PutUint32(record[lengthAt:], uint32(len(record)-headerSize))
	binary.LittleEndian.PutUint32(record[checksumAt:], crc32.ChecksumIEEE(record[versionAt:]))
}

// declaredSize returns the size of the record that header begins.
func declaredSize(header []byte) int64 {
	return int64(headerSize) + int64(binary.LittleEndian.Uint32(header[lengthAt:]))
}

func checksumMatches(record []byte) bool {
	return binary.LittleEndian.Uint32(record[checksumAt:]) == crc32.ChecksumIEEE(record[versionAt:])
}

// payload checks the frame and returns what is inside it.
func payload(record []byte) ([]byte, error) {
	switch {
	case len(record) < headerSize || !Begins(record):
		return nil, errors.New("not a sandprof record")
	case len(record) > MaxSize:
		return nil, fmt.Errorf("record has %d bytes, over the limit of %d", len(record), MaxSize)
	case declaredSize(record) != int64(len(record)):
		return nil, fmt.Errorf("record has %d bytes, but its header says %d", len(record), declaredSize(record))
	case !checksumMatches(record):
		return nil, errors.New("record does not match its checksum")
	case record[versionAt] > Version:
		return nil, fmt.Errorf("%w: format version %d, and this one reads up to %d", ErrNewer, record[versionAt], Version)
	case record[versionAt] == 0:
		return nil, errors.New("record has no format version")
	}
	return record[headerSize:], nil
}
