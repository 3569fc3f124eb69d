package price

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"github.com/sandprof/sandprof/internal/units"
)

// HoursPerMonth is a twelfth of a year, as providers count it.
const HoursPerMonth = 730

// resource is what a rate is for, beside time.
type resource int

const (
	ofNothing resource = iota
	ofCPU
	ofBytes
)

// parsedRate is in dollars for a second, and for a vCPU, a core or a byte.
type parsedRate struct {
	dollars float64
	perCore bool
}

var bitsUnit = regexp.MustCompile(`\b[KMGT]i?b\b`)

func refuseBits(text, unit string) error {
	return fmt.Errorf("%q may mean bits; write %sB for bytes", text, unit[:len(unit)-1])
}

// parseRate reads "$0.05 per vCPU-hour", "0.05 USD/vCPU/h" and the like. Only nothing may go without a unit.
func parseRate(text string, of resource, timed bool, example string) (r parsedRate, err error) {
	lower := strings.ToLower(strings.TrimSpace(text))
	if lower == "free" || lower == "included" {
		return r, nil
	}
	if bits := bitsUnit.FindString(text); bits != "" {
		return r, refuseBits(text, bits)
	}
	var unit string
	if r.dollars, unit, err = units.CutDollars(text); err != nil {
		return r, err
	}
	words := strings.FieldsFunc(unit, func(c rune) bool { return unicode.IsSpace(c) || strings.ContainsRune("/-‐‑–*·×_", c) })
	if len(words) == 0 && r.dollars == 0 {
		return r, nil
	}
	unclear := fmt.Errorf("%q has no clear unit; write it like %s", text, example)
	for _, word := range words {
		seconds, bytes := secondsIn(word), bytesIn(word)
		switch singular := strings.TrimSuffix(word, "s"); {
		case word == "per" || word == "a" || word == "an":
		case of == ofCPU && (singular == "vcpu" || singular == "cpu" || singular == "core"):
			of, r.perCore = ofNothing, singular == "core"
		case of == ofBytes && bytes > 0:
			of, r.dollars = ofNothing, r.dollars/bytes
		case timed && seconds > 0:
			timed, r.dollars = false, r.dollars/seconds
		default:
			return r, unclear
		}
	}
	if of != ofNothing || timed {
		return r, unclear
	}
	return r, nil
}

// secondsIn is 0 for "m", which may be a minute or a month.
func secondsIn(word string) float64 {
	switch word {
	case "month", "months", "mo":
		return HoursPerMonth * hour
	case "m":
		return 0
	}
	length, _ := units.ParseDuration("1" + word) // 0 says that it is none
	return onlyLetters(word, length.Seconds())
}

// bytesIn is 0 for "G", which may be GB or GiB.
func bytesIn(word string) float64 {
	if !strings.HasSuffix(word, "b") && !strings.HasSuffix(word, "i") && !strings.Contains(word, "byte") {
		return 0
	}
	size, _ := units.ParseBytes("1" + word) // 0 says that it is none
	return onlyLetters(word, float64(size))
}

func onlyLetters(word string, value float64) float64 {
	if strings.ContainsFunc(word, func(c rune) bool { return !unicode.IsLetter(c) }) {
		return 0
	}
	return value
}
