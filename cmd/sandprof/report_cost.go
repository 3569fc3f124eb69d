package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/sandprof/sandprof/internal/settings"
	"github.com/sandprof/sandprof/internal/units"
	"github.com/sandprof/sandprof/platforms/price"
	"github.com/sandprof/sandprof/report"
)

// statusOverBudget tells a job that went over its budget from a failure and from a mistake in the call.
const statusOverBudget = 3

// overBudgetError has a line for each limit.
type overBudgetError []string

func (o overBudgetError) Error() string { return strings.Join(o, "\nsandprof: ") }

// reportOutput is what report prints, and what it fails on.
type reportOutput struct {
	priceFlags
	json, csv, bill, whatIf bool
	concurrency             int64
	budget                  report.Budget
	fleet                   fleetFlags
}

func (o *reportOutput) define(flags *flag.FlagSet) {
	flags.BoolVar(&o.json, "json", false, "print every figure as JSON")
	o.fleet.define(flags)
	o.priceFlags.define(flags)
	flags.BoolVar(&o.bill, "bill", false, "print the cost in full, with advice")
	flags.BoolVar(&o.csv, "csv", false, "print the cost as CSV, with the column names of FinOps FOCUS")
	flags.BoolVar(&o.whatIf, "what-if", false, "price the workload on every card, by the month")
	flags.Func("concurrency", "--what-if with `N` sandboxes at a time (default 1)", func(text string) (err error) {
		if o.concurrency, err = strconv.ParseInt(strings.NewReplacer(",", "", "_", "").Replace(text), 10, 32); err != nil || o.concurrency < 1 || isDecimalComma(text) {
			return fmt.Errorf("%q is not a whole number of sandboxes", text)
		}
		return nil
	})
	settings.DurationVar(flags, &o.budget.CPU, "max-cpu", time.Millisecond, "exit with status 3 if the workload's CPU is above `DURATION`")
	settings.SizeVar(flags, &o.budget.RSSBytes, "max-memory", 1<<10, "exit with status 3 if the workload's peak RSS is above `SIZE`")
	settings.SizeVar(flags, &o.budget.SandboxBytes, "max-sandbox-memory", 1<<10, "exit with status 3 if the whole sandbox's memory is ever above `SIZE`")
	flags.Func("max-cost", "exit with status 3 if the estimated cost is above `USD`", func(text string) error {
		amount, err := units.ParseDollars(text)
		if o.budget.Cost = price.Dollars(amount); err == nil && o.budget.Cost == 0 {
			err = errors.New("must be above 0")
		}
		return err
	})
}

func isDecimalComma(text string) bool {
	at := strings.LastIndexByte(text, ',')
	return at >= 0 && len(text)-at != len(",000")
}

func (o *reportOutput) check() error {
	if o.csv && (o.json || o.bill || o.whatIf) || o.bill && o.whatIf && !o.json {
		return settings.Errorf("give one of --csv, --bill and --what-if; --json goes with the last two")
	}
	o.whatIf = o.whatIf || o.concurrency > 0 && !o.csv && !o.bill
	return nil
}

func (o *reportOutput) showsFleet() bool { return o.json || !o.csv && !o.bill && !o.whatIf }

func (o *reportOutput) write(r *report.Report, stdout, stderr io.Writer) (err error) {
	if err := o.checkCosts(r, stderr); err != nil {
		return err
	}
	if o.whatIf {
		r.Project(o.terms, float64(max(o.concurrency, 1)))
	}
	switch {
	case o.json:
		err = r.WriteJSON(stdout)
	case o.csv:
		err = r.WriteCSV(stdout)
	case o.bill:
		err = r.WriteBill(stdout)
	case o.whatIf:
		err = r.WriteWhatIf(stdout)
	default:
		err = r.WriteText(stdout)
	}
	if over := r.Exceeds(o.budget); err == nil && len(over) > 0 {
		return overBudgetError(over)
	}
	return err
}

// checkCosts asks for the flags that are missing, if a cost was asked for. A budget says so itself.
func (o *reportOutput) checkCosts(r *report.Report, stderr io.Writer) error {
	var unknown []*report.Sandbox
	for i := range r.Sandboxes {
		if r.Sandboxes[i].CostUnknown != "" {
			unknown = append(unknown, &r.Sandboxes[i])
		}
	}
	switch asked := o.card != "" && !o.whatIf || o.csv || o.bill; {
	case !asked || len(unknown) == 0 || o.budget.Cost > 0:
	case len(unknown) == len(r.Sandboxes):
		return settings.Errorf("%s", unknown[0].CostUnknown)
	default:
		fmt.Fprintf(stderr, "sandprof: warning: sandboxes without a cost: %d; in %q, %s\n", len(unknown), unknown[0].ID, unknown[0].CostUnknown)
	}
	return nil
}
