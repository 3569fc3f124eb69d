package profiles

import (
	"errors"
	"strings"
	"time"

	"github.com/sandprof/sandprof/internal/units"
)

// ParseUnit reads Options.Count as a person gives it: 99Hz, 1ms, bytes, wall, or wall:50ms.
func ParseUnit(text string) (Value, error) {
	const shortestSample = 10 * time.Microsecond
	text = strings.ToLower(strings.TrimSpace(text))
	switch text {
	case "":
		return Value{}, nil
	case "bytes":
		return Value{Held: 1}, nil
	case "wall":
		return Value{Wait: usualPeriod}, nil
	}
	text, wall := strings.CutPrefix(text, "wall:")
	period, err := units.ParseDuration(text)
	if err != nil {
		period, _ = units.ParseDuration("1" + text)
	}
	if rate, err := units.ParseRate(text); err == nil && rate > 0 {
		period = scale(time.Second, 1/rate)
	}
	switch {
	case period <= 0 || period > time.Hour:
		return Value{}, errors.New("it must be a rate such as 99Hz, a time such as 1ms, bytes, wall, or the like of wall:50ms")
	case wall:
		return Value{Wait: period}, nil
	case period < shortestSample:
		return Value{CPU: period}, nil
	}
	return Value{Samples: 1, CPU: period}, nil
}
