// Package units writes and reads sizes, durations and shares as people do.
package units

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// Bytes writes a size to three figures in binary units: "512 B", "1.50 GiB".
func Bytes(n int64) string {
	if n > -1000 && n < 1000 {
		return strconv.FormatInt(n, 10) + " B"
	}
	const prefixes = "KMGTPE"
	value, prefix := float64(n)/1024, 0
	for math.Abs(value) >= 999.5 {
		value /= 1024
		prefix++
	}
	return threeFigures(value) + " " + prefixes[prefix:prefix+1] + "iB"
}

// Duration writes d to about three figures: "340 ms", "12.5 s", "2m 05s", "3d 04h".
func Duration(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d < 0:
		return "-" + Duration(-max(d, -math.MaxInt64))
	case d == 0:
		return "0 s"
	case d < time.Microsecond:
		return strconv.Itoa(int(d)) + " ns"
	case d.Round(time.Microsecond) < time.Millisecond:
		return strconv.Itoa(int(d.Round(time.Microsecond)/time.Microsecond)) + " µs"
	case d.Round(time.Millisecond) < 10*time.Millisecond:
		return strconv.FormatFloat(d.Seconds()*1000, 'f', 1, 64) + " ms"
	case d.Round(time.Millisecond) < time.Second:
		return strconv.Itoa(int(d.Round(time.Millisecond)/time.Millisecond)) + " ms"
	case d.Round(100*time.Millisecond) < time.Minute:
		return threeFigures(d.Seconds()) + " s"
	case d.Round(time.Second) < time.Hour:
		return twoUnits(d, time.Minute, time.Second, "%dm %02ds")
	case d.Round(time.Minute) < day:
		return twoUnits(d, time.Hour, time.Minute, "%dh %02dm")
	default:
		return twoUnits(d, day, time.Hour, "%dd %02dh")
	}
}

// Percent writes a share of 1. A share that is neither none nor all never reads as either.
func Percent(share float64) string {
	percent := share * 100
	switch {
	case percent == 0:
		return "0%"
	case percent > 0 && percent < 0.005:
		return "<0.01%"
	case percent < 0.095:
		return strconv.FormatFloat(percent, 'f', 2, 64) + "%"
	case percent < 9.95:
		return strconv.FormatFloat(percent, 'f', 1, 64) + "%"
	case percent >= 99.5 && percent < 100:
		return ">99%"
	default:
		return strconv.FormatFloat(percent, 'f', 0, 64) + "%"
	}
}

// Count writes n with commas between the thousands.
func Count(n int64) string {
	digits := strconv.FormatInt(n, 10)
	first := len(digits) - len(strings.TrimPrefix(digits, "-"))
	for at := len(digits) - 3; at > first; at -= 3 {
		digits = digits[:at] + "," + digits[at:]
	}
	return digits
}

// Names quotes the first few names, and counts the rest.
func Names(names []string, most int) string {
	if len(names) == 0 {
		return "none"
	}
	var quoted []string
	for _, name := range names[:min(len(names), most)] {
		quoted = append(quoted, strconv.Quote(name))
	}
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(quoted, ", "), len(names)-most)
	}
	return strings.Join(quoted, ", ")
}

func threeFigures(value float64) string {
	decimals := 0
	switch size := math.Abs(value); {
	case size < 9.995:
		decimals = 2
	case size < 99.95:
		decimals = 1
	}
	return strconv.FormatFloat(value, 'f', decimals, 64)
}

func twoUnits(d, large, small time.Duration, format string) string {
	d = d.Round(small)
	return fmt.Sprintf(format, int64(d/large), int64(d%large/small))
}
