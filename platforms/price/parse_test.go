package price_test

import (
	"strings"
	"testing"

	"github.com/sandprof/sandprof/platforms/price"
)

const plain = "model = provisioned\ndate = 2026-10-07\ncpu = $0.036 per vCPU-hour\nmemory = $0.018 per GiB-hour\n"

func TestACardIsReadInAnyOrdinarySpelling(t *testing.T) {
	spellings := []string{
		plain, "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n"),
		"\xff\xfe" + strings.Join(strings.Split(plain, ""), "\x00") + "\x00",
		"---\nModel: Provisioned # ours\nDate: '7 October 2026'\nSecond Hand: No\nCPU: \"0.036 USD/vCPU/h\"\nMemory: 0,018 $ / GiB / hr\n",
		`{"model": "provisioned", "date": "2026-10-07", "second_hand": false, "cpu": "$0.036\/vCPU-h", "memory": "$0.018 per GiB-hour", "left_out": []}`,
		"```json\n// ours\n{\n" + `"model": " provisioned ", "date": "2026-10-07", "cpu": "$0.036 per vCPU-hour", "memory": "$0.018 per GiB-hour",` + "\n}\n```",
	}
	for _, rate := range []string{"US$0.00001 per vCPU-second", "1e-5/vcpu/s", "$.0006 per CPU per minute", "26.28 dollars a vCPU-month", "$0.072 per core-hour\nvcpus_per_core = 2"} {
		spellings = append(spellings, strings.Replace(plain, "$0.036 per vCPU-hour", rate, 1))
	}
	for _, text := range spellings {
		c, err := price.Parse("dir/ours.card", []byte(text))
		if err != nil {
			t.Errorf("%q: %v", text, err)
			continue
		}
		bill, _ := c.Bill(price.Size{VCPUs: 2, MemoryBytes: gib}, anHour())
		if wantUSD(t, text, bill.Total, 2*0.036+0.018); c.Title() != "ours, rates of 2026-10-07" {
			t.Errorf("%q is %s", text, c.Title())
		}
	}
}

func TestAWrongCardIsRefusedWithItsLine(t *testing.T) {
	cpu := func(rate string) string { return strings.Replace(plain, "$0.036 per vCPU-hour", rate, 1) }
	for text, want := range map[string]string{
		plain + "\n# more\nmemroy = 1":             `:7: unknown field "memroy"; did you mean "memory"?`,
		plain + "gpu-rate =":                       ":5: unknown field",
		plain + "cpu = $1 per vCPU-hour":           ":5: cpu already has another value on line 3",
		plain + "disk = $0.1 per G-month":          ":5: disk: \"$0.1 per G-month\" has no clear unit",
		plain + "egress = $0.1 per GB-month":       ":5: egress: \"$0.1 per GB-month\" has no clear unit",
		plain + "egress = $0.1 per Gb":             ":5: egress: \"$0.1 per Gb\" may mean bits",
		plain + "free-disk = 5":                    ":5: free-disk: \"5\" is under 1 MB",
		plain + "standby-after = 15s":              ":5: the model provisioned has no use for standby-after",
		plain + "free-disk = 5G":                   ":5: free-disk: \"5G\" has no clear unit; write GB or GiB",
		plain + "minimum-memory = 512 m":           ":5: minimum-memory: \"512 m\" has no clear unit",
		plain + "memory-sizes = 1Gi, 2gb, 5Gb":     ":5: memory-sizes: \"5Gb\" may mean bits",
		strings.Replace(tiers, "16 GiB", "16G", 1): "has no clear unit",
		strings.Replace(plain, "provisioned", "active-time", 1) + "standby-after = 0s": ":5: standby-after: \"0s\" is not above 0",
		cpu("-$0.03 per vCPU-hour"):                         ":3: cpu: \"-$0.03 per vCPU-hour\" is negative",
		cpu("$-0.03 per vCPU-hour"):                         "is negative",
		cpu("0.03"):                                         ":3: cpu: \"0.03\" has no clear unit",
		cpu("$0.03 per hour"):                               "has no clear unit",
		cpu("$0.03 per vCPU-m"):                             "has no clear unit",
		cpu("3 cents per vCPU-hour"):                        "has no clear unit",
		cpu("€0.03 per vCPU-hour"):                          "is not an amount of US dollars",
		cpu("NaN per vCPU-hour"):                            "is not an amount of US dollars",
		cpu("1e999 per vCPU-hour"):                          "is more than a billion dollars",
		cpu("$1,234 per vCPU-month"):                        "is ambiguous",
		cpu("$0.03 per core-hour"):                          ":3: cpu: a core may be one vCPU or two",
		cpu(""):                                             ":1: the model provisioned needs the field cpu",
		strings.Replace(plain, "2026-10-07", "7/10/26", 1):  ":2: date:",
		strings.Replace(tiers, "$0.20", "-0.20", 1):         ":5: tiers: \"-0.20 per hour\" is negative",
		strings.Replace(tiers, "16 GiB", "2048 MiB", 1):     "2.00 GiB is listed twice",
		"{\n\"model\": \"provisioned\",\n\"cpu\": 0.03\n}":  ":3: cpu: \"0.03\" has no clear unit",
		"{\n\"model\": \"provisioned\"\n\"date\": \"x\"\n}": "not valid JSON",
		"": ":1: the card has no model",
	} {
		if _, err := price.Parse("own.card", []byte(text)); err == nil || !strings.HasPrefix(err.Error(), "own.card:") || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", text, err, want)
		}
	}
}

func TestTheBuiltInCardsAreDatedAndSourced(t *testing.T) {
	var names []string
	for _, c := range price.Builtins() {
		text, err := price.Text(c.Name)
		if names = append(names, c.Name); err != nil || c.Source == "" || !strings.Contains(string(text), "date = "+c.Date) {
			t.Errorf("%+v: %v", c, err)
		}
	}
	if got := strings.Join(names, " "); got != "agentcore blaxel cloudflare daytona e2b modal northflank vercel" {
		t.Errorf("the cards are %s", got)
	}
}

func FuzzParse(f *testing.F) {
	for _, text := range []string{plain, tiers, `{"model": "active-time", "date": "2026-10", "memory": "1e-5/GB/s", "standby_after": "15s"}`} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		c, err := price.Parse("own.card", text)
		if err != nil {
			return
		}
		bill, _ := c.Bill(price.Size{VCPUs: 2, MemoryBytes: gib, DiskBytes: gib}, anHour())
		var sum price.USD
		for _, line := range bill.Lines {
			sum += line.USD
		}
		if sum != bill.Total || sum < 0 {
			t.Errorf("the lines sum to %d of %d", sum, bill.Total)
		}
	})
}

func TestTiersAreReadAsAListOrATable(t *testing.T) {
	const head = "model = 'memory-tiers'\ndate = 2026-10-07\n"
	for _, text := range []string{
		head + "[tiers]\n'1 GiB' = '$0.02 per hour'\n\"8 GiB\" = '$0.07 per hour'",
		`{"model": "memory-tiers", "date": "2026-10-07", "tiers": {"1 GiB": "$0.02 per hour", "8 GiB": "$0.07 per hour"}}`,
		`{"model": "memory-tiers", "date": "2026-10-07", "tiers": [{"1 GiB": "$0.02 per hour"}, "8 GiB = $0.07 per hour"]}`,
	} {
		c, err := price.Parse("own.card", []byte(text))
		if err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		bill, _ := c.Bill(price.Size{VCPUs: 2, MemoryBytes: 8 * gib}, anHour())
		wantUSD(t, text, bill.Total, 0.07)
	}
}
