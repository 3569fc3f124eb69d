package main

import (
	"flag"
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/sandprof/sandprof/internal/settings"
	"github.com/sandprof/sandprof/platforms/price"
)

func cardsCommand(args []string, _ io.Reader, stdout, _ io.Writer) error {
	names, err := settings.Parse(flag.NewFlagSet("cards", flag.ContinueOnError), args, settings.Options{
		Usage: `Usage: sandprof cards [NAME]

Lists the price cards that come with sandprof, or prints one, as a start for your own.`,
		Examples:     []string{"sandprof cards", "sandprof cards e2b > ours.card && sandprof report --price ours.card profile"},
		Help:         stdout,
		Interspersed: true,
		Words:        oneOf(cardNames()),
	})
	switch {
	case err != nil:
		return err
	case len(names) > 1:
		return settings.Errorf("cards prints one card at a time")
	case len(names) == 1:
		text, err := price.Text(names[0])
		if err != nil {
			return settings.Errorf("%v", err)
		}
		_, err = stdout.Write(text)
		return err
	}
	table := tabwriter.NewWriter(stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "Card\tModel\tRates of\tRead")
	for _, card := range price.Builtins() {
		from := "at the provider"
		if card.SecondHand {
			from = "second-hand"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", card.Name, card.Model, card.Date, from)
	}
	return table.Flush()
}
