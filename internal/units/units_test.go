package units

import (
	"math"
	"strings"
	"testing"
	"time"
)

func check[T comparable](t *testing.T, parse func(string) (T, error), accepted map[string]T, refused map[string]string) {
	t.Helper()
	for text, want := range accepted {
		if got, err := parse(text); err != nil || got != want {
			t.Errorf("%q = %v, %v; want %v", text, got, err, want)
		}
	}
	for text, cause := range refused {
		got, err := parse(text)
		if err == nil || !strings.Contains(err.Error(), cause) || !strings.HasPrefix(err.Error(), `"`+text+`" `) {
			t.Errorf("%q = %v, %v; want an error that quotes it and says %q", text, got, err, cause)
		}
	}
}

func TestParseBytes(t *testing.T) {
	check(t, ParseBytes, map[string]int64{
		"512MiB": 512 << 20, "2 GB": 2e9, "64m": 64 << 20, "64M": 64 << 20, "1Gi": 1 << 30, "1.5g": 3 << 29,
		"512mb": 512e6, " 10\u00a0kB ": 1e4, "4096": 4096, "0": 0, "2 gigabytes": 2e9, "3 mebibytes": 3 << 20, "100 bytes": 100,
		"1,5 GiB": 3 << 29, "0,500 KiB": 512, "1,048,576": 1 << 20, "1,024.5 KB": 1024500, "1_000": 1000, ".5k": 512, "2 gigs": 2 << 30,
	}, map[string]string{
		"": "not a size", "big": "not a size", "NaN": "not a size", "1e9": "not a size", "1.2.3M": "not a size", "1G 5M": "not a size",
		"1,500 MB": "ambiguous: write 1500 or 1.500", "-1M": "negative", "5 Mbit": `unknown unit "mbit"`, "50%": "unknown unit",
		"1.5": "add a unit", "9999999 TB": "too large", "99999999999999999999": "too large",
	})
}

func TestParseDuration(t *testing.T) {
	check(t, ParseDuration, map[string]time.Duration{
		"15m": 15 * time.Minute, "1.5 h": 90 * time.Minute, "90 seconds": 90 * time.Second, "2d": 48 * time.Hour, "0": 0,
		"1h30m": 90 * time.Minute, "1 hour and 30 Minutes": 90 * time.Minute, "1h, 30min": 90 * time.Minute, "1,5h": 90 * time.Minute,
		"250ms": 250 * time.Millisecond, "5µs": 5 * time.Microsecond, "1w": 168 * time.Hour, "01:30:00": 90 * time.Minute,
	}, map[string]string{
		"": "not a duration", "soon": "not a duration", "30": "needs a unit", "1h30": "needs a unit", "-5m": "negative",
		"1:30": "ambiguous: write 1h30m or 1m30s", "1:75:00": "not a duration", "1:2:3:4": "not a duration",
		"1 month": `unknown unit "month"`, "5m5m": "each unit once", "99999999999h": "too long", "1,000s": "ambiguous",
	})
}

func TestParseShare(t *testing.T) {
	check(t, ParseShare, map[string]float64{"2%": 0.02, "0.5 %": 0.005, "0.02": 0.02, "100 percent": 1},
		map[string]string{"2": "write 2%", "1": "ambiguous", "150%": "more than 100%", "2s": "not a share", "-1%": "negative"})
}

func TestParseRate(t *testing.T) {
	check(t, ParseRate, map[string]float64{"100": 100, "99 Hz": 99, "20/s": 20, "1kHz": 1000, "0.5": 0.5},
		map[string]string{"fast": "not a rate", "10ms": "not a rate", "Inf": "not a rate", "-5": "negative"})
}

func TestFormats(t *testing.T) {
	for _, c := range []struct{ got, want string }{
		{Bytes(0), "0 B"}, {Bytes(999), "999 B"}, {Bytes(1000), "0.98 KiB"}, {Bytes(300 << 20), "300 MiB"}, {Bytes(1<<30 - 1), "1.00 GiB"},
		{Bytes(-12 << 20), "-12.0 MiB"}, {Bytes(math.MaxInt64), "8.00 EiB"},
		{Duration(0), "0 s"}, {Duration(1500 * time.Microsecond), "1.5 ms"}, {Duration(340 * time.Millisecond), "340 ms"},
		{Duration(time.Second - 1), "1.00 s"}, {Duration(time.Minute - 1), "1m 00s"}, {Duration(125 * time.Second), "2m 05s"},
		{Duration(time.Hour - 1), "1h 00m"}, {Duration(76 * time.Hour), "3d 04h"}, {Duration(math.MinInt64), "-106751d 23h"},
		{Percent(0), "0%"}, {Percent(1e-9), "<0.01%"}, {Percent(0.0003), "0.03%"}, {Percent(0.025), "2.5%"}, {Percent(0.999), ">99%"}, {Percent(1), "100%"},
		{Count(999), "999"}, {Count(1234567), "1,234,567"}, {Count(-123456), "-123,456"},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}

// What the product prints, a person may paste back.
func FuzzPrintedValuesReadBack(f *testing.F) {
	for _, text := range []string{"1023", "1.5 GiB", "59.96s", "3d 4h 5m", "1,5h", "999 us", "1000 TB"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if n, err := ParseBytes(text); err == nil {
			if back, err := ParseBytes(Bytes(n)); err != nil || n < 0 || math.Abs(float64(back-n)) > 0.01*float64(n) {
				t.Errorf("%q is %d, prints as %q and reads back as %d, %v", text, n, Bytes(n), back, err)
			}
		}
		if d, err := ParseDuration(text); err == nil {
			if back, err := ParseDuration(Duration(d)); err != nil || d < 0 || (back-d).Abs() > d/20+time.Microsecond {
				t.Errorf("%q is %v, prints as %q and reads back as %v, %v", text, d, Duration(d), back, err)
			}
		}
	})
}
