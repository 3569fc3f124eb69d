package units

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// quantity splits lower-case text into a leading number, its unit, and the rest.
func quantity(text string) (value float64, unit, rest string, err error) {
	text = strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(text), "+"))
	if strings.HasPrefix(text, "-") || strings.HasPrefix(text, "−") {
		return 0, "", "", errors.New("is negative")
	}
	rest = strings.TrimLeft(text, "0123456789.,_")
	if value, err = number(text[:len(text)-len(rest)]); err != nil {
		return 0, "", "", err
	}
	text = strings.TrimSpace(rest)
	rest = strings.TrimLeftFunc(text, func(r rune) bool { return unicode.IsLetter(r) || r == '%' })
	return value, text[:len(text)-len(rest)], strings.TrimSpace(rest), nil
}

// errForm stands for text of the wrong shape; each parser replaces it with an example.
var errForm = errors.New("has the wrong form")

// number reads digits with a decimal point or comma, or with thousands marked off.
func number(text string) (float64, error) {
	digits := strings.ReplaceAll(text, "_", "")
	whole, _, hasPoint := strings.Cut(digits, ".")
	groups := strings.Split(whole, ",")
	switch grouped := inThousands(groups); {
	case grouped && len(groups) == 2 && !hasPoint:
		return 0, fmt.Errorf("is ambiguous: write %s%s or %[1]s.%[2]s", groups[0], groups[1])
	case grouped:
		digits = strings.Join(groups, "") + digits[len(whole):]
	case len(groups) == 2 && !hasPoint:
		digits = groups[0] + "." + groups[1]
	}
	value, err := strconv.ParseFloat(digits, 64)
	if err != nil {
		return 0, errForm
	}
	return value, nil
}

func inThousands(groups []string) bool {
	if len(groups) < 2 || groups[0] == "" || len(groups[0]) > 3 || groups[0][0] == '0' {
		return false
	}
	for _, group := range groups[1:] {
		if len(group) != 3 {
			return false
		}
	}
	return true
}

// refuse quotes text in front of what is wrong with it.
func refuse(text string, err error, expected string) error {
	if errors.Is(err, errForm) {
		return fmt.Errorf("%q is not %s", text, expected)
	}
	return fmt.Errorf("%q %w", text, err)
}
