package units

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// The largest values that are taken for meant, far below where sums of them overflow.
const (
	maxBytes    = 1e15
	maxDuration = 3650 * 24 * time.Hour
)

// ParseBytes reads a size. KB, MB, GB and TB are powers of 1000. KiB, Ki and a
// lone letter, as Docker and the JVM use it, are powers of 1024. Case is ignored.
func ParseBytes(text string) (int64, error) {
	n, err := parseBytes(strings.ToLower(text))
	if err != nil {
		return 0, refuse(text, err, "a size such as 512MiB or 2 GB")
	}
	return n, nil
}

func parseBytes(text string) (int64, error) {
	value, unit, rest, err := quantity(text)
	if err != nil {
		return 0, err
	}
	scale := bytesIn(unit)
	switch {
	case rest != "":
		return 0, errForm
	case scale == 0:
		return 0, fmt.Errorf("has the unknown unit %q: use B, KiB, MiB, GiB, TiB, or KB, MB, GB, TB", unit)
	case scale == 1 && value != math.Trunc(value):
		return 0, errors.New("is not a whole number of bytes: add a unit such as MiB")
	case value*scale > maxBytes:
		return 0, errors.New("is too large: the most is 1000 TB")
	}
	return int64(math.Round(value * scale)), nil
}

// bytesIn returns the size of a unit, or 0 if there is no such unit.
func bytesIn(unit string) float64 {
	unit = strings.TrimSuffix(unit, "s")
	if unit == "" || unit == "b" || unit == "byte" {
		return 1
	}
	for i, name := range [...]string{"kilo", "mega", "giga", "tera"} {
		switch letter := name[:1]; unit {
		case letter + "b", name + "byte", letter + "byte":
			return math.Pow(1000, float64(i+1))
		case letter, letter + "i", letter + "ib", name[:2] + "bibyte", name[:3]:
			return math.Pow(1024, float64(i+1))
		}
	}
	return 0
}

// ParseDuration reads a duration: "15m", "1.5 h", "90 seconds", "1h 30m", "2d"
// or "01:30:00". Only 0 may go without a unit.
func ParseDuration(text string) (time.Duration, error) {
	parse := sumOfParts
	if strings.Contains(text, ":") {
		parse = clockReading
	}
	nanoseconds, err := parse(strings.ToLower(strings.TrimSpace(text)))
	if err == nil && nanoseconds > float64(maxDuration) {
		err = errors.New("is too long: the most is 3650 days")
	}
	if err != nil {
		return 0, refuse(text, err, "a duration such as 90s, 15m or 1.5h")
	}
	return time.Duration(math.Round(nanoseconds)), nil
}

func sumOfParts(text string) (nanoseconds float64, err error) {
	previous := time.Duration(math.MaxInt64)
	for {
		value, unit, rest, err := quantity(text)
		if err != nil {
			return 0, err
		}
		scale := timeIn(unit)
		switch {
		case unit == "" && rest != "":
			return 0, errForm
		case unit == "" && value == 0:
			return nanoseconds, nil
		case unit == "":
			return 0, fmt.Errorf("needs a unit: write %[1]vs or %[1]vm, for example", value)
		case scale == 0:
			return 0, fmt.Errorf("has the unknown unit %q: use ms, s, m, h, d or w", unit)
		case scale >= previous:
			return 0, errors.New("must give each unit once, the largest first")
		}
		nanoseconds += value * float64(scale)
		if rest == "" {
			return nanoseconds, nil
		}
		previous = scale
		text = strings.TrimPrefix(strings.TrimSpace(strings.TrimPrefix(rest, ",")), "and ")
	}
}

func clockReading(text string) (nanoseconds float64, err error) {
	parts := strings.Split(text, ":")
	for i, part := range parts {
		value, err := strconv.ParseFloat(part, 64)
		if err != nil || strings.Trim(part, "0123456789.") != "" || i > 0 && value >= 60 || i > 2 {
			return 0, errForm
		}
		nanoseconds = nanoseconds*60 + value*float64(time.Second)
	}
	if len(parts) == 2 {
		return 0, fmt.Errorf("is ambiguous: write %sh%sm or %[1]sm%[2]ss", parts[0], parts[1])
	}
	return nanoseconds, nil
}

// timeIn returns the length of a unit, or 0 if there is no such unit.
func timeIn(unit string) time.Duration {
	switch unit {
	case "ns", "nanosecond", "nanoseconds":
		return time.Nanosecond
	case "us", "µs", "μs", "microsecond", "microseconds":
		return time.Microsecond
	case "ms", "msec", "msecs", "millis", "millisecond", "milliseconds":
		return time.Millisecond
	case "s", "sec", "secs", "second", "seconds":
		return time.Second
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour
	case "d", "day", "days":
		return 24 * time.Hour
	case "w", "wk", "week", "weeks":
		return 7 * 24 * time.Hour
	}
	return 0
}

// ParseShare reads a share of 1, written "2%" or "0.02". A bare 1 or more
// could be either, and is refused.
func ParseShare(text string) (float64, error) {
	value, unit, rest, err := quantity(strings.ToLower(text))
	switch {
	case err != nil:
	case rest != "" || unit != "" && unit != "%" && unit != "percent":
		err = errForm
	case unit == "" && value >= 1:
		err = fmt.Errorf("is ambiguous: write %v%% for a percentage", value)
	case value > 100:
		err = errors.New("is more than 100%")
	case unit != "":
		return value / 100, nil
	default:
		return value, nil
	}
	return 0, refuse(text, err, "a share such as 2% or 0.02")
}

// ParseRate reads a frequency in hertz: "100", "100 Hz", "100/s" or "1kHz".
func ParseRate(text string) (float64, error) {
	value, unit, rest, err := quantity(strings.ToLower(text))
	if err == nil {
		switch unit + rest {
		case "", "hz", "/s":
			return value, nil
		case "khz":
			return value * 1000, nil
		}
		err = errForm
	}
	return 0, refuse(text, err, "a rate such as 100 or 100Hz")
}
