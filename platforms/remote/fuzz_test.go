package remote

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/sandprof/sandprof/platforms/host"
)

func FuzzQuantity(f *testing.F) {
	nan := math.NaN()
	for text, want := range map[string]float64{
		"250m": 0.25, "2": 2, "1.5Gi": 3 << 29, "500000000n": 0.5, "12e2": 1200, "1E": 1e18, "3k": 3000, "+.5": 0.5,
		"": nan, "-1": nan, "Mi": nan, "1K": nan, "1mi": nan, "0x10p1": nan, "Inf": nan, "1e308E": nan, "1_0": nan,
	} {
		if got := quantity(text); math.IsNaN(got) != math.IsNaN(want) || math.Abs(got-want) > 1e-12 {
			f.Errorf("%q is %v, want %v", text, got, want)
		}
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if got := quantity(text); got < 0 || math.IsInf(got, 0) {
			t.Errorf("%q is %v", text, got)
		}
	})
}

func FuzzSeries(f *testing.F) {
	f.Add(`a"b\c`+"\n} ,", 1.5, `m{id="x"} 1`)
	f.Add("", 0.0, `m { a = "}" , id="x", } +Inf 123`)
	f.Fuzz(func(t *testing.T, id string, value float64, line string) {
		parseSeries(line, "id")
		id = strings.ToValidUTF8(id, "")
		escaped := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(id)
		metric, label, got, ok := parseSeries(fmt.Sprintf(`m{other="%s",id="%s"} %v 99`, escaped, escaped, value), "id")
		equal(t, "series", []any{metric, label, got, ok}, []any{"m", id, value, true})
	})
}

// play makes a round for each answer, and checks what comes of them.
func play(t *testing.T, answers [][]byte, take func(*ledger, *round, []byte)) {
	l := newLedger("fuzz", dawn)
	var readings []host.Reading
	for i, answer := range answers {
		r := &round{now: dawn.Add(time.Duration(i+1) * time.Minute)}
		take(&l, r, answer)
		l.complete(r)
		l.close(r)
		readings = append(readings, r.readings...)
		checkReadings(t, readings, "fuzz", r.now)
	}
}

func FuzzCube(f *testing.F) {
	const seed = `cubesandbox_host_sandbox_cpu_usage_seconds_total{sandbox_id="a"} 1e15
cubesandbox_guest_workload_cpu_usage_seconds_total{sandbox_id="a"} 2
cubesandbox_guest_workload_cpu_throttled_seconds_total{sandbox_id="a"} 2
cubesandbox_guest_workload_memory_current_bytes{sandbox_id="a"} NaN
cubesandbox_guest_workload_metrics_epoch_start_time_seconds{sandbox_id="a"} 1772366410
`
	f.Add([]byte(seed), []byte(strings.ReplaceAll(seed, "} 2", "} 1e14")))
	f.Fuzz(func(t *testing.T, first, second []byte) {
		play(t, [][]byte{first, second, first, second, nil, nil, first}, func(l *ledger, r *round, answer []byte) {
			var p cube
			var err error
			if p.scrape, err = decodeCube(answer); err == nil {
				_ = p.listScraped(func(e entry) error { return l.see(r, e) })
				_ = p.measure(t.Context(), r, l.all())
			}
		})
	})
}

func FuzzDaytona(f *testing.F) {
	f.Add([]byte(`{"series":[{"metricName":"daytona.sandbox.cpu.utilization","dataPoints":[{"timestamp":"2026-03-01 12:00:00","value":50}]}]}`),
		[]byte(`[{"metricName":"daytona.sandbox.memory.usage","timestamp":"2026-03-01T12:01:00Z","value":-1e300}]`))
	f.Fuzz(func(t *testing.T, first, second []byte) {
		play(t, [][]byte{first, second, first}, func(l *ledger, r *round, answer []byte) {
			_ = l.see(r, entry{key: "a"})
			samples, _ := decodeDaytonaSamples(answer, 2)
			l.all()[0].takeHistory(r, samples)
		})
	})
}

func FuzzPod(f *testing.F) {
	f.Add([]byte(`{"metadata":{"name":"a","uid":"1"},"status":{"startTime":"2026-03-01T12:00:10Z"},"timestamp":"2026-03-01T12:00:50Z",
"spec":{"containers":[{"resources":{"limits":{"cpu":"1E"}}}]},"containers":[{"usage":{"cpu":"1m","memory":"1Ki"}}]}`), []byte(`{"metadata":{"name":"a"}}`))
	f.Fuzz(func(t *testing.T, first, second []byte) {
		play(t, [][]byte{first, second, first}, func(l *ledger, r *round, answer []byte) {
			var p pod
			var m podMetrics
			if decodeJSON(answer, &p) != nil || decodeJSON(answer, &m) != nil || l.see(r, p.entry()) != nil {
				return
			}
			for _, s := range l.all() {
				s.integrate(r, m.sample())
			}
		})
	})
}
