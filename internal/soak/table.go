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
	// rank is the share of a stretch's samples that lie below its level.
	rank float64
}{
	{"memory, KiB", 1 << 10, 0.05, 512 << 10, 0.5},
	// An agent holds some for each thread and child of late, so their median jumps with the work. A leak raises the floor.
	{"descriptors", 1, 0, 2, 0.1},
	{"disk, KiB", 1 << 10, 0.05, 32 << 10, 0.5},
	// An agent opens these together, and closes them when it has no native code to sample. A leak raises their peak.
	{"perf events", 1, 0, 0, 1},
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

// levels has one for each stretch, up to the first without samples.
func (t *table) levels(name string, measure int) (all []int64) {
	for _, samples := range t.samples[name] {
		if len(samples) == 0 {
			break
		}
		values := make([]int64, len(samples))
		for i, u := range samples {
			values[i] = u[measure]
		}
		slices.Sort(values)
		all = append(all, values[min(int(measures[measure].rank*float64(len(values))), len(values)-1)])
	}
	return all
}

func (t *table) print(out io.Writer) {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprint(w, "\tlevel until\t")
	for i := range stretches {
		fmt.Fprintf(w, "%v\t", (time.Duration(i+1) * t.stretch).Round(time.Second))
	}
	for _, name := range t.names {
		for i, m := range measures {
			fmt.Fprintf(w, "\n%s\t%s\t", name, m.name)
			levels := t.levels(name, i)
			for _, level := range levels {
				fmt.Fprintf(w, "%d\t", level/m.unit)
			}
			if len(levels) == stretches {
				fmt.Fprint(w, map[bool]string{false: "flat\t", true: "GROWS\t"}[grows(levels, i)])
			}
		}
	}
	fmt.Fprintln(w)
	_ = w.Flush() // A failed print has nowhere to be reported.
}

// grows compares the last two stretches with the second and third. The first is for caches and rings to fill.
func grows(levels []int64, measure int) bool {
	early, late := (levels[1]+levels[2])/2, (levels[4]+levels[5])/2
	allowed := measures[measure].slack + int64(measures[measure].share*float64(early))
	// What rose and then levelled off, as a cache does, is no higher in the last stretch than in the fourth.
	return late-early > allowed && levels[5]-levels[3] > allowed/3
}

func (t *table) verdict() (err error) {
	for _, name := range t.names {
		for i, m := range measures {
			levels := t.levels(name, i)
			if len(levels) < stretches {
				return fmt.Errorf("%s has no sample in stretch %d", name, len(levels)+1)
			} else if grows(levels, i) {
				err = errors.Join(err, fmt.Errorf("%s still grows in %s", name, m.name))
			}
		}
	}
	return err
}
