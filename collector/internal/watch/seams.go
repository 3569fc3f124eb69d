package watch

import (
	"slices"

	"github.com/sandprof/sandprof/exporters/stdout"
)

// mostSeams bounds what a watcher holds of incomplete records, at roundBytes each.
const mostSeams = 16

// seams has the latest reads that left a record incomplete. If a log was
// rotated in the middle of one, the rest is in another of them.
type seams []seam

type seam struct {
	sandbox string
	file    *tail
	lines   *stdout.Scanner
}

// mend keeps a read, and returns the records that it completes together with the sandbox's other files.
func (s *seams) mend(read seam) (records [][]byte) {
	*s = slices.DeleteFunc(*s, func(other seam) bool { return other.file == read.file })
	joined := stdout.NewScanner(func(record []byte) { records = append(records, record) })
	for _, other := range *s {
		if other.sandbox == read.sandbox {
			joined.Join(other.lines)
		}
	}
	records = nil // those were found before
	joined.Join(read.lines)
	*s = append(slices.Delete(*s, 0, max(len(*s)+1-mostSeams, 0)), read)
	return records
}
