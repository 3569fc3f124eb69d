package remote

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// eachSeries reads Prometheus's text format, and passes on each series with the value of one of its labels.
func eachSeries(text, label string, visit func(metric, labelValue string, value float64) error) error {
	if text != "" && !strings.HasSuffix(text, "\n") {
		return errors.New("its last line is not whole")
	}
	number := 0
	for line := range strings.Lines(text) {
		number++
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		metric, labelValue, value, ok := parseSeries(line, label)
		if !ok {
			return fmt.Errorf("line %d is not a Prometheus series", number)
		}
		if err := visit(metric, labelValue, value); err != nil {
			return err
		}
	}
	return nil
}

func parseSeries(line, label string) (metric, labelValue string, value float64, ok bool) {
	const blanks = " \t"
	end := strings.IndexAny(line, blanks+"{")
	if end <= 0 {
		return "", "", 0, false
	}
	metric = line[:end]
	rest, inLabels := strings.CutPrefix(strings.TrimLeft(line[end:], blanks), "{")
	for inLabels {
		var closed bool
		if rest, closed = strings.CutPrefix(strings.TrimLeft(rest, blanks+","), "}"); closed {
			break
		}
		key, after, _ := strings.Cut(rest, "=")
		after = strings.TrimLeft(after, blanks)
		// The format's three escapes are among Go's.
		quoted, err := strconv.QuotedPrefix(after)
		if err != nil {
			return "", "", 0, false
		}
		if rest = after[len(quoted):]; strings.TrimSpace(key) == label {
			labelValue, _ = strconv.Unquote(quoted)
		}
	}
	rest = strings.TrimLeft(rest, blanks)
	if timestamp := strings.IndexAny(rest, blanks); timestamp >= 0 {
		rest = rest[:timestamp]
	}
	value, err := strconv.ParseFloat(rest, 64)
	return metric, labelValue, value, err == nil
}
