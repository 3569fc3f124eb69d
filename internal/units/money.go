package units

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
)

const nanodollars = 1_000_000_000

// Dollars writes billionths of a dollar: with cents from a dollar up, and to three figures below that.
func Dollars(nano int64) string {
	if nano < 0 {
		return "-" + Dollars(-max(nano, -math.MaxInt64))
	}
	amount := float64(nano) / nanodollars
	switch cents := int64(math.Round(amount * 100)); {
	case nano == 0:
		return "$0"
	case amount >= 0.9995:
		return fmt.Sprintf("$%s.%02d", Count(cents/100), cents%100)
	default:
		return "$" + strconv.FormatFloat(amount, 'f', min(2-int(math.Floor(math.Log10(amount*1.0005))), 9), 64)
	}
}

// ExactDollars writes billionths of a dollar as a plain decimal number of dollars, with every digit.
func ExactDollars(nano int64) string {
	if nano < 0 {
		return "-" + ExactDollars(-max(nano, -math.MaxInt64))
	}
	return strings.TrimSuffix(strings.TrimRight(fmt.Sprintf("%d.%09d", nano/nanodollars, nano%nanodollars), "0"), ".")
}

// ParseDollars reads an amount of US dollars: "0.25", "$0.25", "0.25 USD" or "1.2e-5".
func ParseDollars(text string) (float64, error) {
	amount, rest, err := CutDollars(text)
	if err == nil && rest != "" {
		err = refuse(text, errForm, "an amount of US dollars such as 0.25 or $1.50")
	}
	return amount, err
}

// CutDollars reads the amount of US dollars with which text starts, and returns the rest in lower case.
func CutDollars(text string) (amount float64, rest string, err error) {
	const most = 1e9
	withoutSign := func(text string) string {
		for _, sign := range [...]string{"usd", "us$", "$", "dollars", "dollar"} {
			text = strings.TrimPrefix(strings.TrimSpace(text), sign)
		}
		return strings.TrimSpace(text)
	}
	rest = strings.TrimPrefix(withoutSign(strings.ToLower(text)), "+")
	digits := rest[:len(rest)-len(strings.TrimLeft(rest, "0123456789.,_"))]
	amount, err = number(digits)
	if rest = rest[len(digits):]; err == nil && strings.HasPrefix(rest, "e") {
		power := rest[1 : len(rest)-len(strings.TrimLeft(rest[1:], "+-0123456789"))]
		if n, notPower := strconv.Atoi(power); notPower == nil {
			amount, err = strconv.ParseFloat(strconv.FormatFloat(amount, 'f', -1, 64)+"e"+strconv.Itoa(n), 64)
			rest = rest[1+len(power):]
		}
	}
	switch {
	case digits == "" && (strings.HasPrefix(rest, "-") || strings.HasPrefix(rest, "−")):
		err = errors.New("is negative")
	case amount > most:
		err = errors.New("is more than a billion dollars")
	case err == nil:
		return amount, withoutSign(rest), nil
	}
	return 0, "", refuse(text, err, "an amount of US dollars such as 0.25 or $1.50")
}

// ParseCPUs reads a number of processors: "2", "0.5", "2 vCPUs" or Kubernetes' "500m".
func ParseCPUs(text string) (float64, error) {
	value, unit, rest, err := quantity(strings.ToLower(text))
	if err == nil {
		switch strings.TrimSuffix(unit, "s") + rest {
		case "", "vcpu", "cpu":
			return value, nil
		case "m":
			return value / 1000, nil
		}
		err = errForm
	}
	return 0, refuse(text, err, "a number of vCPUs such as 2 or 0.5")
}
