package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
	"time"
)

const stretches = 6

// usage is one sample of each of the measures.
type usage [len(measures)]int64

// A measure may grow by a share of itself and by slack, which is the grain that it moves in.
var measures = [...]struct {
	name  string
	unit  int64
	share float64
	slack int64
}{
	{"memory, KiB", 1 << 10, 0.05, 512 << 10},
	{"descriptors", 1, 0, 2},
	{"disk, KiB", 1 << 10, 0.05, 32 << 10},
}

// table keeps the samples of each process, by stretch.
type table struct {
	stretch time.Duration
	names   []string
	samples map[string]*[stretches][]usage
}

func (t *table) add(stretch int, name string, u usage) {
	if t.samples == nil {
		t.samples = map[string]*[stretches][]usage{}
	}
	if t.samples[name] == nil {
		t.names, t.samples[name] = append(t.names, name), new([stretches][]usage)
	}
	t.samples[name][stretch] = append(t.samples[name][stretch], u)
}

// medians has one for each stretch, up to the first without samples.
func (t *table) medians(name string, measure int) (all []int64) {
	for _, samples := range t.samples[name] {
		if len(samples) == 0 {
			break
		}
		values := make([]int64, len(samples))
		for i, u := range samples {
			values[i] = u[measure]
		}
		slices.Sort(values)
		all = append(all, values[len(values)/2])
	}
	return all
}

func (t *table) print(out io.Writer) {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprint(w, "\tmedian until\t")
	for i := range stretches {
		fmt.Fprintf(w, "%v\t", (time.Duration(i+1) * t.stretch).Round(time.Second))
	}
	for _, name := range t.names {
		for i, m := range measures {
			fmt.Fprintf(w, "\n%s\t%s\t", name, m.name)
			medians := t.medians(name, i)
			for _, median := range medians {
				fmt.Fprintf(w, "%d\t", median/m.unit)
			}
			if len(medians) == stretches {
				fmt.Fprint(w, map[bool]string{false: "flat\t", true: "GROWS\t"}[grows(medians, i)])
			}
		}
	}
	fmt.Fprintln(w)
	_ = w.Flush() // A failed print has nowhere to be reported.
}

// grows compares the last two stretches with the second and third. The first is for caches and rings to fill.
func grows(medians []int64, measure int) bool {
	early, late := (medians[1]+medians[2])/2, (medians[4]+medians[5])/2
	allowed := measures[measure].slack + int64(measures[measure].share*float64(early))
	// What rose and then levelled off, as a cache does, is no higher in the last stretch than in the fourth.
	return late-early > allowed && medians[5]-medians[3] > allowed/3
}

func (t *table) verdict() (err error) {
	for _, name := range t.names {
		for i, m := range measures {
			medians := t.medians(name, i)
			if len(medians) < stretches {
				return fmt.Errorf("%s has no sample in stretch %d", name, len(medians)+1)
			} else if grows(medians, i) {
				err = errors.Join(err, fmt.Errorf("%s still grows in %s", name, m.name))
			}
		}
	}
	return err
}
