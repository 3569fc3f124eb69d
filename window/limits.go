package window

import (
	"fmt"
	"strings"
	"time"
	"unicode/utf8"
)

// The bounds of a stored window, beside those that are exported.
const (
	// maxValue bounds every figure, and the sum of each list of figures, so that
	// adding two never overflows. As nanoseconds it is 146 years.
	maxValue = 1<<62 - 1
	// maxWall is 18 years.
	maxWall  = 1 << 59
	maxLevel = 48
	maxSeq   = 1 << maxLevel
	maxCPUs  = 1 << 16
	maxLine  = 1<<31 - 1
	// maxBucket is the index of the bucket that holds the largest int64.
	maxBucket = 63 * bucketsPerDoubling

	maxNameBytes = 256
	maxTextBytes = 1024
	maxWordBytes = 64

	maxLabels        = 64
	maxExports       = 16
	maxReplacedFiles = 1024
	maxDepth         = 1024
	maxKillDepth     = 128
)

// stackLimits bound a profile.
type stackLimits struct {
	stacks   int // distinct stacks
	levels   int // the sum of their depths
	frames   int // distinct frames
	nameText int // bytes of function and file names, over distinct frames
}

var (
	// storedStacks keeps a profile within the record's limit on its size.
	storedStacks = stackLimits{stacks: 16 << 10, levels: 512 << 10, frames: 16 << 10, nameText: 1536 << 10}
	// mergedStacks is what an agent can merge within its budget for memory.
	mergedStacks = stackLimits{stacks: 1 << 10, levels: 40 << 10, frames: 3 << 10, nameText: 256 << 10}
	// idleStacks keeps the waits that every idle window repeats to about a kilobyte.
	idleStacks = stackLimits{stacks: 16, levels: 256, frames: 48, nameText: 4 << 10}
)

// stackLimits returns those that w is stored within.
func (w *Window) stackLimits() stackLimits {
	const longIdle, idleShare = 30 * time.Second, 1000
	ran := 0
	for _, sample := range samplesOf(w) {
		if len(sample.Value) >= valueCount && Ran(sample) {
			ran++
		}
	}
	if w.Merged == 0 && w.Idle >= longIdle && w.CPU() <= w.Wall/idleShare && ran <= idleStacks.stacks/2 {
		return idleStacks
	}
	return storedStacks
}

// plus adds two figures, and stops at maxValue.
func plus[T ~int64](a, b T) T {
	return min(min(a, maxValue)+min(b, maxValue), maxValue)
}

// cleanText writes each byte that is not UTF-8 as \xNN, and ends what is longer
// than limit bytes with an ellipsis.
func cleanText(text string, limit int) string {
	if !utf8.ValidString(text) {
		var escaped strings.Builder
		for len(text) > 0 && escaped.Len() <= limit {
			r, size := utf8.DecodeRuneInString(text)
			if r == utf8.RuneError && size == 1 {
				fmt.Fprintf(&escaped, `\x%02x`, text[0])
			} else {
				escaped.WriteString(text[:size])
			}
			text = text[size:]
		}
		text = escaped.String()
	}
	if len(text) <= limit {
		return text
	}
	const ellipsis = "…"
	end := limit - len(ellipsis)
	for !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end] + ellipsis
}

func cleanFrame(frame Frame) Frame {
	return Frame{
		Function: cleanText(frame.Function, maxTextBytes),
		File:     cleanText(frame.File, maxTextBytes),
		Line:     min(max(frame.Line, 0), maxLine),
	}
}
