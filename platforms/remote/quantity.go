package remote

import (
	"math"
	"strconv"
	"strings"
)

var quantitySuffixes = map[string]float64{
	"n": 1e-9, "u": 1e-6, "m": 1e-3, "": 1, "k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "P": 1e15, "E": 1e18,
	"Ki": 1 << 10, "Mi": 1 << 20, "Gi": 1 << 30, "Ti": 1 << 40, "Pi": 1 << 50, "Ei": 1 << 60,
}

// quantity reads one of Kubernetes's, such as 250m, 64Mi or 1e3. It is NaN if that is missing, malformed or negative.
func quantity(text string) float64 {
	number := strings.TrimRight(text, "numkKMGTPEi")
	scale, has := quantitySuffixes[text[len(number):]]
	value, err := strconv.ParseFloat(number, 64)
	if !has || err != nil || strings.Trim(number, "0123456789.eE+-") != "" || value < 0 || math.IsInf(value*scale, 0) {
		return math.NaN()
	}
	return value * scale
}
