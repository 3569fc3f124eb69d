package price

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sandprof/sandprof/internal/settings"
	"github.com/sandprof/sandprof/internal/units"
)

const longestName, longestText = 64, 512

// draft is a card that is being read.
type draft struct {
	Card
	// lines says where each field was given.
	lines        map[string]int
	perCore      bool
	vcpusPerCore float64
}

// Parse reads the card in the file of a name. An error gives that name and the line.
func Parse(file string, text []byte) (*Card, error) {
	d := draft{lines: map[string]int{}}
	d.Name, d.file = strings.TrimSuffix(filepath.Base(file), filepath.Ext(file)), File{filepath.Base(file), slices.Clone(text)}
	fields, err := settings.Fields(text, "tiers", "memory-sizes", "left-out")
	if err != nil {
		return nil, fmt.Errorf("%s:%w", file, err)
	}
	readers, given := d.readers(), map[string]string{}
	for _, f := range fields {
		read := readers[f.Key]
		switch earlier, repeated := given[f.Key]; {
		case read == nil:
			err = unknownField(f.Key, slices.Sorted(maps.Keys(readers)))
		case repeated && !f.Listed && earlier != f.Value:
			err = fmt.Errorf("%s already has another value on line %d", f.Key, d.lines[f.Key])
		case len(f.Value) > longestText:
			err = fmt.Errorf("%s is longer than %d bytes", f.Key, longestText)
		case f.Value == "":
			continue
		default:
			if err = read(f.Value); err != nil {
				err = fmt.Errorf("%s: %w", f.Key, err)
			}
		}
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", file, f.Line, err)
		}
		given[f.Key], d.lines[f.Key] = f.Value, f.Line
	}
	if field, err := d.finish(); err != nil {
		return nil, fmt.Errorf("%s:%d: %w", file, cmp.Or(d.lines[field], d.lines["model"], 1), err)
	}
	return &d.Card, nil
}

func unknownField(key string, known []string) error {
	if near := settings.Nearest(key[:min(len(key), longestName)], known); near != "" {
		return fmt.Errorf("unknown field %.64q; did you mean %q?", key, near)
	}
	return fmt.Errorf("unknown field %.64q; the fields are %s", key, strings.Join(known, ", "))
}

func (d *draft) readers() map[string]func(string) error {
	rateOf := func(target **float64, of resource, timed bool, example string) func(string) error {
		return func(text string) error {
			r, err := parseRate(text, of, timed, example)
			*target, d.perCore = &r.dollars, d.perCore || r.perCore
			return err
		}
	}
	return map[string]func(string) error{
		"name":           into(&d.Name, parseName),
		"model":          into(&d.Model, parseModel),
		"date":           into(&d.Date, parseDate),
		"source":         into(&d.Source, func(text string) (string, error) { return text, nil }),
		"second-hand":    into(&d.SecondHand, parseSwitch),
		"cpu":            rateOf(&d.cpu, ofCPU, true, "$0.05 per vCPU-hour"),
		"memory":         rateOf(&d.memory, ofBytes, true, "$0.016 per GiB-hour"),
		"disk":           rateOf(&d.disk, ofBytes, true, "$0.08 per GB-month"),
		"egress":         rateOf(&d.egress, ofBytes, false, "$0.09 per GB"),
		"vcpus-per-core": into(&d.vcpusPerCore, units.ParseCPUs),
		"free-disk":      into(&d.freeDisk, parseBytes),
		"minimum-memory": into(&d.leastMemory, parseBytes),
		"standby-after": into(&d.standbyAfter, func(text string) (float64, error) {
			after, err := units.ParseDuration(text)
			if err == nil && after <= 0 {
				err = fmt.Errorf("%q is not above 0; give a time such as 1s, or leave the field out if idle time is always billed", text)
			}
			return after.Seconds(), err
		}),
		"tiers":        onto(&d.tiers, parseTier),
		"memory-sizes": onto(&d.memorySizes, parseBytes),
		"left-out":     onto(&d.leftOut, func(text string) (string, error) { return text, nil }),
	}
}

func into[T any](target *T, parse func(string) (T, error)) func(string) error {
	return func(text string) (err error) {
		*target, err = parse(text)
		return err
	}
}

func onto[T any](target *[]T, parse func(string) (T, error)) func(string) error {
	return func(text string) error {
		item, err := parse(text)
		*target = append(*target, item)
		return err
	}
}

// finish checks the fields against each other. With an error it returns the field that is wrong, or missing.
func (d *draft) finish() (field string, err error) {
	switch {
	case d.Model == "":
		return "model", errors.New("the card has no model; add a line such as model = provisioned")
	case d.Date == "":
		return "date", errors.New("the card has no date; add a line such as date = 2026-10-07, for when its rates were read")
	case d.perCore && d.vcpusPerCore == 0:
		return "cpu", errors.New("cpu: a core may be one vCPU or two; write the rate per vCPU, or add vcpus-per-core = 2")
	case d.perCore:
		*d.cpu /= d.vcpusPerCore
	}
	needs, refuses := []string{"cpu", "memory"}, []string{"tiers", "standby-after"}
	switch d.Model {
	case MemoryTiers:
		needs, refuses = []string{"tiers"}, []string{"memory", "memory-sizes", "minimum-memory", "standby-after"}
	case ActiveTime:
		needs, refuses = []string{"memory"}, []string{"tiers"}
	}
	for _, name := range needs {
		if d.lines[name] == 0 {
			return name, fmt.Errorf("the model %s needs the field %s", d.Model, name)
		}
	}
	for _, name := range refuses {
		if d.lines[name] != 0 {
			return name, fmt.Errorf("the model %s has no use for %s", d.Model, name)
		}
	}
	slices.Sort(d.memorySizes)
	slices.SortFunc(d.tiers, func(a, b tier) int { return cmp.Compare(a.bytes, b.bytes) })
	for i := 1; i < len(d.tiers); i++ {
		if d.tiers[i].bytes == d.tiers[i-1].bytes {
			return "tiers", fmt.Errorf("tiers: %s is listed twice", units.Bytes(d.tiers[i].bytes))
		}
	}
	return "", nil
}

func parseName(text string) (string, error) {
	if len(text) > longestName {
		return "", fmt.Errorf("is longer than %d bytes", longestName)
	}
	return text, nil
}

func parseModel(text string) (Model, error) {
	var names []string
	word := strings.Join(strings.Fields(strings.ReplaceAll(strings.ToLower(text), "_", " ")), "-")
	for _, model := range []Model{Provisioned, ActiveCPU, MemoryTiers, ActiveTime, RequestOrUse, PeakMemory} {
		if names = append(names, string(model)); word == string(model) {
			return model, nil
		}
	}
	return "", fmt.Errorf("%q is not one of %s", text, strings.Join(names, ", "))
}

// parseDate takes no form in which the day and the month could be mixed up.
func parseDate(text string) (string, error) {
	for form, layouts := range map[string][]string{
		time.DateOnly: {"2006-1-2", "2006/1/2", "2006.1.2", time.RFC3339, time.DateTime, "2006-01-02T15:04:05", "2 January 2006", "2 Jan 2006", "2-Jan-2006", "January 2, 2006", "Jan 2, 2006"},
		"2006-01":     {"2006-1", "2006/1", "January 2006", "Jan 2006"},
	} {
		for _, layout := range layouts {
			if date, err := time.Parse(layout, text); err == nil {
				return date.Format(form), nil
			}
		}
	}
	return "", fmt.Errorf("%q is not a date such as 2026-10-07 or 2026-10", text)
}

func parseSwitch(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "yes", "y", "true", "on", "1":
		return true, nil
	case "no", "n", "false", "off", "0":
		return false, nil
	}
	return false, fmt.Errorf("%q is neither yes nor no", text)
}

// parseBytes takes no bare number, which would be bytes, and no unit that a rate would not take.
func parseBytes(text string) (int64, error) {
	n, err := units.ParseBytes(text)
	unit := strings.TrimLeftFunc(strings.TrimSpace(text), func(c rune) bool { return !strings.ContainsRune("kmgtKMGT", c) })
	switch {
	case err != nil:
	case len(unit) == 1:
		err = fmt.Errorf("%q has no clear unit; write %[2]sB or %[2]siB", text, strings.ToUpper(unit))
	case bitsUnit.MatchString(unit):
		err = refuseBits(text, unit)
	case n > 0 && n < 1e6:
		err = fmt.Errorf("%q is under 1 MB; add a unit such as MiB or GiB", text)
	}
	return n, err
}

func parseTier(text string) (t tier, err error) {
	const example = "2 GiB = $0.04 per hour"
	size, cost, found := strings.Cut(text, "=")
	if !found {
		return t, fmt.Errorf("%q is not a tier such as %s", text, example)
	}
	if t.bytes, err = parseBytes(size); err != nil {
		return t, err
	} else if t.bytes == 0 {
		return t, fmt.Errorf("%q holds no memory", text)
	}
	r, err := parseRate(cost, ofNothing, true, "$0.04 per hour")
	t.perSecond = r.dollars
	return t, err
}
