package job

import "math"

// level takes 3 bytes: the whole sandbox's memory, its RSS, and who saw it at work. A size that is unknown is 0.
type level uint32

const (
	// A size has 5 bits of exponent, from 64 KiB up, and 5 of mantissa.
	sizeBits                        = 10
	droppedBits, exponentBias       = 47, (1023 + 16) << 5
	wholeSize, rssSize        level = 1<<sizeBits - 1, (1<<sizeBits - 1) << sizeBits

	profiled   level = 1 << 20
	guestAwake level = 1 << 21
	hostAwake  level = 1 << 22
)

// levelOf rounds up, by 3% at most.
func levelOf(whole, rss int64) level {
	size := func(bytes int64) level {
		if bytes <= 0 {
			return 0
		}
		rounded := int64((math.Float64bits(float64(bytes)) + 1<<droppedBits - 1) >> droppedBits)
		return level(min(max(rounded-exponentBias, 1), int64(wholeSize)))
	}
	return size(whole) | size(rss)<<sizeBits
}

// bytes gives RSS if that is asked for, or is all that is known.
func (l level) bytes(onRSS bool) float64 {
	size := l & wholeSize
	if onRSS || size == 0 {
		size = l & rssSize >> sizeBits
	}
	if size == 0 {
		return 0
	}
	return math.Float64frombits((uint64(size) + exponentBias) << droppedBits)
}

func (l level) join(other level) level {
	return max(l&wholeSize, other&wholeSize) | max(l&rssSize, other&rssSize) | (l|other)&^(wholeSize|rssSize)
}

// waits believes an agent over the host, to which the agent itself is work.
func (l level) waits() bool { return l&guestAwake == 0 && (l&profiled != 0 || l&hostAwake == 0) }
