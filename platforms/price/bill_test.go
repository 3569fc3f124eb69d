package price_test

import (
	"encoding/json"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/sandprof/sandprof/platforms/price"
)

const gib = 1 << 30

func card(t *testing.T, nameOrText string) *price.Card {
	t.Helper()
	c, err := price.Load(nameOrText)
	if strings.Contains(nameOrText, "\n") {
		c, err = price.Parse("own.card", []byte(nameOrText))
	}
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// values makes a histogram of counts and values in turn, each in a bucket that holds nothing else.
func values(pairs ...float64) (h price.Histogram) {
	for pair := range slices.Chunk(pairs, 2) {
		h.Add(price.Histogram{{Low: pair[1], High: pair[1], Count: pair[0], Sum: pair[0] * pair[1]}})
	}
	return h
}

// anHour works for 600 s at 3 cores in 5 GiB, after 1,000 s in 0.1 GB and before 2,000 s in 1 GiB, both idle. It is also paused for a day.
func anHour() *price.Usage {
	return &price.Usage{
		Seconds: 3600, WaitingSeconds: 3000, PausedSeconds: 86400, IdleGaps: values(1, 1000, 1, 2000), EgressBytes: 2e9, NetworkSeconds: 3600,
		CPU: price.CPU{WorkloadSeconds: 1800, PerSecond: values(3000, 0, 600, 3)},
		Memory: price.Memory{
			Basis: "sandbox", ByteSeconds: 1000*1e8 + 600*5*gib + 2000*gib, WaitingByteSeconds: 1000*1e8 + 2000*gib,
			PerSecond: values(1000, 1e8, 600, 5*gib, 2000, gib), PeakSoFar: values(1000, 1e8, 2600, 5*gib),
		},
	}
}

const tiers = `model = memory-tiers
date = 2026-10
tiers:
  - 2 GiB: $0.02 per hour
  - 16 GiB: $0.20 per hour
  - 8 GiB: $0.11 per hour
`

func wantUSD(t *testing.T, what string, got price.USD, want float64) {
	t.Helper()
	if math.Abs(got.Dollars()-want) > 5e-9 {
		t.Errorf("%s is $%.9f, want $%.9f", what, got.Dollars(), want)
	}
}

func TestEachModelAgainstABillWorkedOutByHand(t *testing.T) {
	const gb = 4 * 1.073741824 // 4 GiB
	size := price.Size{VCPUs: 2, MemoryBytes: 4 * gib, DiskBytes: 20 * gib}
	for name, want := range map[string]float64{
		"e2b":        3600 * (2*0.000014 + 4*0.0000045),                                          // 0.1656
		"daytona":    2*0.0504 + 4*0.0162 + (20-5)*0.000108,                                      // 0.16722
		"northflank": 2*0.01667 + gb*0.00833,                                                     // 0.06912
		"vercel":     1800.0/3600*0.128 + gb*0.0212,                                              // 0.15505
		"cloudflare": 1800*0.00002 + 3600*4*0.0000025 + 3600*20*1.073741824*0.00000007 + 2*0.025, // 0.12741
		// A request of 2 vCPUs is 1 core, and 3 in use are 1.5.
		"modal": (3000*1+600*1.5)*0.00003942 + (3000*4+600*5)*0.00000667, // 0.25379
		// It stays active for the first 15 s of each of the two idle stretches.
		"blaxel": (600 + 2*15) * gb * 0.0000115, // 0.03112
		// The first 1,000 s are at the minimum, and the peak is billed until the end.
		"agentcore": 1800.0/3600*0.0895 + (1000*0.128+2600*5*1.073741824)/3600*0.00945, // 0.08173
		tiers:       0.11,
	} {
		bill, err := card(t, name).Bill(size, anHour())
		if err != nil {
			t.Fatal(err)
		}
		wantUSD(t, name, bill.Total, want)
		wantUSD(t, name+"'s bucket error", bill.BucketError, 0)
	}
}

func TestAProvisionedBillIsSharedOut(t *testing.T) {
	c := card(t, "model = provisioned\ndate = 2026-10\ncpu = $1 per vCPU-second\nmemory = $1 per GiB-second")
	bill, err := c.Bill(price.Size{VCPUs: 2, MemoryBytes: 4 * gib}, &price.Usage{
		Seconds: 100, WaitingSeconds: 30, WarmPoolSeconds: 15, CheckpointSeconds: 5,
		CPU:    price.CPU{WorkloadSeconds: 60, ProfilerSeconds: 1, OverheadSeconds: 9, CheckpointSeconds: 4},
		Memory: price.Memory{Basis: "sandbox", ByteSeconds: 80 * gib, WaitingByteSeconds: 30 * gib, ProfilerByteSeconds: 4 * gib},
	})
	if err != nil {
		t.Fatal(err)
	}
	// Each second costs 2 + 4. In the 50 s of executing, 100 vCPU-seconds and 200 GiB-seconds are reserved, of which 70 and 50 are used.
	for name, want := range map[string]float64{
		price.LineWaiting: 30 * 6, price.LineWarmPool: 15 * 6, price.LineCheckpoints: 5 * 6, price.LineOverhead: 9,
		price.LineProfiler: 1 + 2, price.LineWorkload: 60 + 48, price.LineHeadroom: 30 + 150,
	} {
		wantUSD(t, name, bill.Line(name), want)
	}
	wantUSD(t, "the total", bill.Total, 600)
}

func TestTheBucketErrorBoundsTheTruth(t *testing.T) {
	// Five seconds at 0.91 vCPUs and five at 1.07 share a bucket, whose mean is under the request of 1.
	u := &price.Usage{Seconds: 20, CPU: price.CPU{WorkloadSeconds: 9.9, PerSecond: price.Histogram{{Low: 0.9, High: 1.08, Count: 10, Sum: 9.9}}}}
	bill, _ := card(t, "modal").Bill(price.Size{VCPUs: 1, MemoryBytes: gib}, u)
	const perVCPU = 0.00003942 / 2
	wantUSD(t, "the total", bill.Total, 20*perVCPU+20*0.00000667)
	wantUSD(t, "the error, which is at least the true 5 × 0.07", bill.BucketError, 5*0.08*perVCPU)
}

func TestWhatIsUnknownAsksForItsFlag(t *testing.T) {
	e2b, vercel := card(t, "e2b"), card(t, "vercel")
	for want, c := range map[string]struct {
		terms    price.Terms
		provider string
		detected price.Size
	}{
		"the provider is unknown: give --price CARD --vcpus N --memory SIZE": {},
		`no price card for "fly": give --price CARD --vcpus N`:               {provider: "fly", detected: price.Size{MemoryBytes: gib}},
		"vCPU count, which could not be detected: give --vcpus N":            {provider: "e2b", terms: price.Terms{Size: price.Size{MemoryBytes: gib}}},
		"give --vcpus N --memory SIZE":                                       {terms: price.Terms{Card: e2b}},
		"memory size, which could not be detected: give --memory SIZE":       {terms: price.Terms{Card: vercel}, provider: "e2b"},
		"no tier that holds 17.0 GiB":                                        {terms: price.Terms{Card: card(t, tiers)}, detected: price.Size{MemoryBytes: 17 * gib}},
	} {
		if _, err := c.terms.Bill(c.provider, c.detected, anHour()); err == nil || !strings.HasSuffix(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := card(t, "agentcore").Bill(price.Size{}, &price.Usage{Seconds: 1}); err == nil {
		t.Error("memory that was not measured has a price")
	}
	bill, _ := card(t, "cloudflare").Bill(price.Size{MemoryBytes: gib}, &price.Usage{Seconds: 1})
	if want := []string{"disk (give --disk SIZE)", "egress (not measured)"}; !slices.Equal(bill.LeftOut, want) {
		t.Errorf("left out are %q, want %q", bill.LeftOut, want)
	}
}

func TestUsageAddsUpAndSurvivesJSON(t *testing.T) {
	var sum, stored price.Usage
	sum.Add(anHour())
	sum.Add(anHour())
	text, _ := json.Marshal(&sum)
	if err := json.Unmarshal(text, &stored); err != nil {
		t.Fatal(err)
	}
	for _, c := range price.Builtins() {
		size := price.Size{VCPUs: 2, MemoryBytes: 4 * gib}
		one, _ := c.Bill(size, anHour())
		two, _ := c.Bill(size, &stored)
		wantUSD(t, "two hours on "+c.Name, two.Total, 2*one.Total.Dollars())
	}
}

func TestAmountsAsPeopleAndProgramsReadThem(t *testing.T) {
	for amount, want := range map[price.USD][2]string{
		0: {"$0", "0"}, 9: {"$0.000000009", "0.000000009"}, 123456: {"$0.000123", "0.000123456"}, 99_990_000: {"$0.100", "0.09999"},
		999_900_000: {"$1.00", "0.9999"}, 1200 * price.Dollar: {"$1,200.00", "1200"},
	} {
		var back price.USD
		text, _ := json.Marshal(amount)
		if err := json.Unmarshal(text, &back); err != nil || back != amount || [2]string{amount.String(), string(text)} != want {
			t.Errorf("%d reads %s and %s, want %q", amount, amount, text, want)
		}
	}
}
