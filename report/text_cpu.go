package report

import (
	"slices"
	"strconv"

	"github.com/sandprof/sandprof/internal/screen"
	"github.com/sandprof/sandprof/internal/units"
)

const (
	nameColumns  = 32
	barColumns   = 12
	placeColumns = 49
)

func (s *Sandbox) programSection(rows int) []string {
	shown, rest := s.Programs, []Program(nil)
	if len(shown) > rows {
		shown, rest = shown[:rows-1], shown[rows-1:]
	}
	if len(rest) > 0 {
		others := Program{Name: "and " + count(len(rest), "other")}
		for _, p := range rest {
			others.CPUSeconds += p.CPUSeconds
			others.Processes += p.Processes
			others.PeakRSSBytes = max(others.PeakRSSBytes, p.PeakRSSBytes)
		}
		shown = append(slices.Clone(shown), others)
	}
	if len(shown) == 0 {
		return nil
	}
	var table [][]string
	for _, p := range shown {
		table = append(table, []string{
			p.Name, seconds(p.CPUSeconds), share(p.CPUSeconds, s.CPU.TotalSeconds),
			screen.Bar(p.CPUSeconds/s.CPU.TotalSeconds, barColumns),
			when(p.Processes > 0, units.Count(p.Processes)), when(p.PeakRSSBytes > 0, size(p.PeakRSSBytes)),
		})
	}
	return screen.Table(append(cpuColumns("Programs", "CPU"),
		screen.Column{Least: barColumns},
		screen.Column{Title: "Processes", Right: true},
		screen.Column{Title: "Peak RSS", Right: true},
	), table)
}

func (s *Sandbox) functionSection(rows int) []string {
	if len(s.Functions) == 0 {
		return nil
	}
	short, title := s.shortPaths(), "File"
	var table [][]string
	for _, f := range s.hotFunctions(rows) {
		kernel := when(f.KernelSeconds >= f.SelfSeconds/10, share(f.KernelSeconds, f.SelfSeconds)+" in the kernel")
		where := screen.ClipStart(join(", ", position(short[f.File], f.Line), kernel), placeColumns)
		if f.Line > 0 {
			title = "Hottest line"
		}
		table = append(table, []string{functionName("", f.Name), seconds(f.SelfSeconds), share(f.SelfSeconds, s.CPU.TotalSeconds), where})
	}
	return screen.Table(append(cpuColumns("Hottest functions", "Self"), screen.Column{Title: title}), table)
}

// hotFunctions leaves out those that are negligible beside the hottest.
func (s *Sandbox) hotFunctions(most int) []Function {
	hot := first(s.Functions, most)
	for len(hot) > 1 && hot[len(hot)-1].SelfSeconds < hot[0].SelfSeconds/50 {
		hot = hot[:len(hot)-1]
	}
	return hot
}

// cpuColumns start both tables, so that their figures line up.
func cpuColumns(names, times string) []screen.Column {
	return []screen.Column{
		{Title: names, Least: nameColumns, Most: nameColumns},
		{Title: times, Least: 7, Right: true},
		{Title: "Share", Least: 6, Right: true},
	}
}

// shortPaths abbreviates every file that the text may name.
func (s *Sandbox) shortPaths() map[string]string {
	var paths []string
	for _, f := range s.Functions {
		paths = append(paths, f.File)
	}
	if s.Blocked != nil {
		for _, p := range first(s.Blocked.Places, blockedRows) {
			if p.Frame != nil {
				paths = append(paths, p.File)
			}
		}
	}
	for _, kill := range last(s.OOMKills, 1) {
		for _, frame := range last(kill.Stack, mostRows) {
			paths = append(paths, frame.File)
		}
	}
	return screen.ShortPaths(paths)
}

func position(file string, line int) string {
	return file + when(file != "" && line > 0, ":"+strconv.Itoa(line))
}
