// Package filekind tells from a file's first bytes whether it holds its content as it is.
package filekind

import "bytes"

// Kind reads as the end of "the file is".
type Kind string

// The kinds that a reader may treat apart. Of returns others too, which nothing reads.
const (
	Empty   Kind = "empty"
	Plain   Kind = "plain"
	Gzip    Kind = "compressed with gzip"
	Zstd    Kind = "compressed with zstd"
	Bzip2   Kind = "compressed with bzip2"
	Tar     Kind = "a tar archive"
	Zip     Kind = "a zip archive"
	Journal Kind = "one of journald's own files"
	SQLite  Kind = "a database"
)

// StartBytes is as much of a file as Of looks at.
const StartBytes = 512

// Of returns the kind of the file that begins with start.
func Of(start []byte) Kind {
	const tarMagicAt = 257
	for _, known := range [...]struct {
		at        int
		signature string
		kind      Kind
	}{
		{0, "\x1f\x8b\x08", Gzip},
		{tarMagicAt, "ustar\x00", Tar},
		{tarMagicAt, "ustar  \x00", Tar},
		{0, "PK\x03\x04", Zip},
		{0, "\x28\xb5\x2f\xfd", Zstd},
		{0, "\xfd7zXZ", "compressed with xz"},
		{0, "7z\xbc\xaf\x27\x1c", "a 7z archive"},
		{0, "LPKSHHRH", Journal},
		{0, "SQLite format 3\x00", SQLite},
		{0, "\x37\x7f\x06\x82", SQLite}, // its write-ahead log, in each byte order
		{0, "\x37\x7f\x06\x83", SQLite},
	} {
		if bytes.HasPrefix(start[min(known.at, len(start)):], []byte(known.signature)) {
			return known.kind
		}
	}
	switch {
	case len(start) == 0:
		return Empty
	case len(start) > 4 && bytes.HasPrefix(start, []byte("BZh")) && bytes.HasPrefix(start[4:], []byte("1AY&SY")): // around the level
		return Bzip2
	}
	return Plain
}
