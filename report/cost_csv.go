package report

import (
	"encoding/csv"
	"encoding/json"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/sandprof/sandprof/internal/screen"
	"github.com/sandprof/sandprof/internal/units"
	"github.com/sandprof/sandprof/platforms/price"
)

// WriteCSV writes the cost of each sandbox that has one, under the column names of FinOps FOCUS 1.2.
// There is a row for each charge and line, and for each tool within the workload's.
func (r *Report) WriteCSV(out io.Writer) error {
	w := csv.NewWriter(out)
	write := func(cells [][2]string, side int) {
		record := make([]string, len(cells))
		for i, cell := range cells {
			record[i] = asText(cell[side])
		}
		_ = w.Write(record) // Error tells
	}
	write(csvRow(&Sandbox{Cost: &Cost{Bill: price.Bill{Card: &price.Card{}}}}, price.Charge{}, price.Line{}, ""), 0)
	for _, s := range r.priced() {
		for _, charge := range s.Cost.Charges {
			for _, line := range charge.Lines {
				if line.Name != price.LineWorkload {
					write(csvRow(s, charge, line, ""), 1)
					continue
				}
				for _, tool := range sharedByCPU(line.USD, ownCPU(s.Tools), s.workloadCPU(), NoTool).lines() {
					write(csvRow(s, charge, price.Line{Name: line.Name, USD: tool.USD}, tool.Name), 1)
				}
			}
		}
	}
	w.Flush()
	return w.Error()
}

// csvRow returns each column's name and value. An empty value is FOCUS's null.
func csvRow(s *Sandbox, charge price.Charge, line price.Line, tool string) [][2]string {
	const instant = "2006-01-02T15:04:05Z"
	card, amount := s.Cost.Card, units.ExactDollars(int64(line.USD))
	start, end := s.Start.UTC().Truncate(time.Second), s.End.UTC().Add(time.Second-1).Truncate(time.Second)
	month := time.Date(start.Year(), start.Month(), 1, 0, 0, 0, 0, time.UTC)
	var tags []byte
	if len(s.Labels) > 0 {
		labels := map[string]string{}
		for key, value := range s.Labels {
			labels[screen.Safe(key)] = screen.Safe(value)
		}
		tags, _ = json.Marshal(labels) // strings always can be
	}
	category := map[string]string{"cpu": "Compute", "memory": "Compute", "disk": "Storage", "egress": "Networking"}[charge.Name]
	return [][2]string{
		{"BillingAccountId", card.Name}, {"BillingAccountName", ""}, {"BillingCurrency", "USD"},
		{"BillingPeriodStart", month.Format(instant)}, {"BillingPeriodEnd", month.AddDate(0, 1, 0).Format(instant)},
		{"ChargePeriodStart", start.Format(instant)}, {"ChargePeriodEnd", end.Format(instant)},
		{"ChargeCategory", "Usage"}, {"ChargeClass", ""}, {"ChargeFrequency", "Usage-Based"},
		{"ChargeDescription", "Estimate of " + charge.Name + " for " + strings.Trim(line.Name, "[]")},
		{"BilledCost", amount}, {"EffectiveCost", amount}, {"ListCost", amount}, {"ContractedCost", amount},
		{"PricingQuantity", strconv.FormatFloat(charge.Quantity*float64(line.USD)/float64(max(charge.USD, 1)), 'f', 12, 64)}, {"PricingUnit", charge.Unit},
		{"ProviderName", card.Name}, {"PublisherName", card.Name}, {"InvoiceIssuerName", card.Name},
		{"ServiceCategory", category}, {"ServiceName", card.Name + " sandbox " + charge.Name},
		{"ResourceId", s.ID}, {"ResourceType", "Sandbox"}, {"Tags", string(tags)},
		{"x_Charge", charge.Name}, {"x_Line", line.Name}, {"x_Tool", tool},
		{"x_BillingModel", string(card.Model)}, {"x_CardDate", card.Date}, {"x_SecondHand", strconv.FormatBool(card.SecondHand)},
	}
}

// asText keeps a spreadsheet from taking a cell for a formula, also where it splits cells at semicolons. No figure is negative.
func asText(cell string) string {
	parts := strings.Split(screen.Safe(cell), ";")
	for i, part := range parts {
		if start := []rune(strings.TrimLeft(strings.TrimSpace(part), `"`)); len(start) > 0 && strings.ContainsRune("=+-@＝＋－＠", start[0]) {
			parts[i] = "'" + part
		}
	}
	return strings.Join(parts, ";")
}
