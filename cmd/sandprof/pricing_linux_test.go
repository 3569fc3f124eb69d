package main

import (
	"os"
	"strings"
	"testing"

	"github.com/sandprof/sandprof/collector"
	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/platforms/price"
)

// pricedCollector holds a sandbox that ran for 2 s: $22 on its default card, and $202 on its own e2b.
func pricedCollector(t *testing.T) (url string) {
	address := rig.FreeAddress(t)
	config := collector.Config{Data: t.TempDir(), Listen: []string{address}, Size: price.Size{VCPUs: 1, MemoryBytes: 1 << 30}}
	for _, own := range [][2]string{{"ours.card", "$10"}, {"e2b.card", "$100"}} {
		card, err := price.Parse(own[0], []byte("model = provisioned\ndate = 2027-01\ncpu = $1/vCPU/s\nmemory = "+own[1]+"/GiB/s\n"))
		if err != nil {
			t.Fatal(err)
		}
		config.Cards = append(config.Cards, card)
	}
	c, err := collector.Start(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	if status, _, complaint := invoke(t, logOf(t, "web"), "import", "--to", "http://"+address, "-"); status != 0 {
		t.Fatal(complaint)
	}
	return "http://" + address
}

func TestACollectorsPricesHoldForEveryView(t *testing.T) {
	t.Chdir(t.TempDir())
	url := pricedCollector(t)
	if err := os.WriteFile("mine.card", []byte("name = e2b\nmodel = provisioned\ndate = 2027-02\ncpu = $2/vCPU/s\nmemory = free\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for line, want := range map[string]struct {
		status int
		text   string
	}{
		"report URL --max-cost 21":                                {3, "$22.00, an estimate on ours"},
		"report URL --max-cost 23 --html page.html":               {0, "$22.00, an estimate on ours"},
		"report URL --max-cost 99 --html page.html --price e2b":   {3, "$202.00, an estimate on e2b"},
		"report URL --html -":                                     {0, `"usd":22`},
		"report URL --price ours --vcpus 2":                       {0, "$24.00, an estimate on ours"},
		"report URL --price mine.card":                            {0, "$4.00, an estimate on e2b, rates of 2027-02"},
		"report URL --price theirs":                               {2, "this collector has ours, e2b, "},
		"report URL --what-if":                                    {0, "$22.00"},
		"report URL --what-if --vcpus 1":                          {0, "$202.00"},
		"report URL --what-if --price mine.card":                  {0, "$4.00"},
		"flamegraph URL --type cost --format folded --price ours": {0, "[not sampled] 21\n"},
		"flamegraph URL --type cost --format folded --diff URL":   {0, "[not sampled] 21 21\n"},
	} {
		status, out, complaint := invoke(t, "", strings.Fields(strings.ReplaceAll(line, "URL", url))...)
		if status != want.status || !strings.Contains(out+complaint, want.text) || strings.Contains(line, "what-if") && strings.Count(out, "\ne2b ") != 1 {
			t.Errorf("%s: status %d, output %.2000q and %q; want %+v", line, status, out, complaint, want)
		}
	}
}
