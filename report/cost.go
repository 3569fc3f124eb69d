package report

import (
	"cmp"
	"maps"
	"slices"

	"github.com/sandprof/sandprof/platforms/price"
	"github.com/sandprof/sandprof/window"
)

// Cost is an estimate of one sandbox's bill.
type Cost struct {
	price.Bill
	// PerThousand is what a thousand such sandboxes would cost.
	PerThousand price.USD `json:"per_thousand_usd"`
	// CPUBasis is "host" or "guest", by whose count of CPU was priced, and MemoryBasis "sandbox" or "rss".
	CPUBasis    string `json:"cpu_basis"`
	MemoryBasis string `json:"memory_basis,omitempty"`

	// Each of these is Lines with the workload's divided up, the dearest first, and so sums to Total.
	ByPhase    []price.Line `json:"by_phase"`
	ByTool     []price.Line `json:"by_tool"`
	ByProgram  []price.Line `json:"by_program"`
	ByFunction []price.Line `json:"by_function"`

	Models *Models `json:"models,omitempty"`
	// Advice has what saves most first. The savings overlap, so they do not add up.
	Advice []Advice `json:"advice,omitempty"`
}

// Models sets what marks said that model calls cost beside the sandboxes' bill.
type Models struct {
	Calls price.USD `json:"calls_usd"`
	// Whole is both together, and SandboxShare the sandboxes' part of it.
	Whole        price.USD `json:"whole_usd"`
	SandboxShare float64   `json:"sandbox_share"`
}

// Spend sums the costs of a report's sandboxes.
type Spend struct {
	Total price.USD `json:"total_usd"`
	// Unpriced counts the sandboxes whose cost is unknown, and so is not in Total.
	Unpriced int           `json:"unpriced,omitempty"`
	Cards    []*price.Card `json:"cards"`
	// Lines, BySandbox and each label's list have the dearest first, and sum to Total.
	Lines     []price.Line            `json:"lines"`
	BySandbox []price.Line            `json:"by_sandbox"`
	ByLabel   map[string][]price.Line `json:"by_label,omitempty"`
	Models    *Models                 `json:"models,omitempty"`
	// Advice is for all sandboxes together. It is left out if there is only one.
	Advice []Advice `json:"advice,omitempty"`
}

// The names, in a breakdown, of what has no name of its own.
const (
	NoPhase = "[no phase]"
	NoTool  = "[no tool]"
	NoLabel = "[no label]"
	// otherCode is the functions beyond the hottest, and CPU whose program is unknown.
	otherCode = "[other]"
)

// maxLabels bounds Spend.ByLabel, which keeps the labels that most sandboxes have.
const maxLabels = 32

// Price gives a cost to each sandbox that has a Metering, and sums them. It may be called again, with other terms.
func (r *Report) Price(terms price.Terms) {
	for i := range r.Sandboxes {
		if s := &r.Sandboxes[i]; s.Metering != nil {
			s.price(terms)
		}
	}
	r.Cost, r.WhatIf = r.spend(), nil
}

func (s *Sandbox) price(terms price.Terms) {
	m := s.Metering
	bill, err := terms.Bill(m.Provider, m.Size, &m.Usage)
	if s.Cost, s.CostUnknown = nil, ""; err != nil {
		s.CostUnknown = err.Error()
		return
	}
	c := &Cost{
		Bill: bill, PerThousand: bill.Total.Times(1000), CPUBasis: "guest", MemoryBasis: m.Usage.Memory.Basis,
		Models: modelsBeside(bill.Total, m.Usage.ModelCalls),
	}
	if m.Usage.CPU.HostSeconds > 0 {
		c.CPUBasis = "host"
	}
	cpu := s.workloadCPU()
	c.ByPhase, c.ByTool = c.divided(ownCPU(s.Phases), cpu, NoPhase), c.divided(ownCPU(s.Tools), cpu, NoTool)
	programs := maps.Clone(s.CPU.ByProgram)
	delete(programs, window.CheckpointProgram)
	c.ByProgram, c.ByFunction = c.divided(programs, cpu, otherCode), c.divided(s.functionCPU(), cpu, otherCode)
	s.Cost = c
	c.Advice = s.advice()
}

// workloadCPU is the guest's count, which is what the breakdowns are parts of.
func (s *Sandbox) workloadCPU() float64 {
	return s.CPU.TotalSeconds - s.CPU.ByProgram[window.CheckpointProgram]
}

func ownCPU(activities []Activity) map[string]float64 {
	cpu := map[string]float64{}
	for _, a := range activities {
		cpu[a.Name] += a.CPUSeconds - a.NestedCPUSeconds
	}
	return cpu
}

func (s *Sandbox) functionCPU() map[string]float64 {
	cpu := map[string]float64{}
	for _, f := range s.Functions {
		cpu[f.Name+when(f.File != "", " ("+f.File+")")] += f.SelfSeconds
	}
	for _, u := range s.CPU.WithoutFunction {
		cpu[u.Frame] += u.Seconds
	}
	return cpu
}

// divided returns the bill's lines, with the workload's shared out by CPU.
func (c *Cost) divided(cpu map[string]float64, whole float64, rest string) []price.Line {
	parts := sharedByCPU(c.Line(price.LineWorkload), cpu, whole, rest)
	for _, line := range c.Lines {
		if line.Name != price.LineWorkload {
			parts.add(line.Name, line.USD)
		}
	}
	return parts.lines()
}

// sharedByCPU gives to rest the part of whole that has no name in cpu.
func sharedByCPU(amount price.USD, cpu map[string]float64, whole float64, rest string) sums {
	names := slices.Sorted(maps.Keys(cpu))
	weights, named := make([]float64, len(names)+1), 0.0
	for i, name := range names {
		weights[i], named = cpu[name], named+cpu[name]
	}
	// A nanosecond is all that rounding leaves.
	if left := whole - named; left > 1e-9 || named <= 0 {
		weights[len(names)] = max(left, 1e-9)
	}
	parts, names := sums{}, append(names, rest)
	for i, part := range amount.Split(weights) {
		parts.add(names[i], part)
	}
	return parts
}

// sums holds amounts by name.
type sums map[string]price.USD

func (s sums) add(name string, amount price.USD) {
	if amount > 0 {
		s[name] = s[name].Plus(amount)
	}
}

// lines has the dearest first.
func (s sums) lines() []price.Line {
	lines := make([]price.Line, 0, len(s))
	for name, amount := range s {
		lines = append(lines, price.Line{Name: name, USD: amount})
	}
	slices.SortFunc(lines, func(a, b price.Line) int { return cmp.Or(cmp.Compare(b.USD, a.USD), cmp.Compare(a.Name, b.Name)) })
	return lines
}

func modelsBeside(sandboxes, calls price.USD) *Models {
	if calls == 0 {
		return nil
	}
	whole := calls.Plus(sandboxes)
	return &Models{calls, whole, float64(sandboxes) / float64(whole)}
}

// priced returns the sandboxes that have a cost.
func (r *Report) priced() (priced []*Sandbox) {
	for i := range r.Sandboxes {
		if r.Sandboxes[i].Cost != nil {
			priced = append(priced, &r.Sandboxes[i])
		}
	}
	return priced
}

func (r *Report) spend() *Spend {
	priced := r.priced()
	if len(priced) == 0 {
		return nil
	}
	spend := &Spend{Unpriced: len(r.Sandboxes) - len(priced), ByLabel: map[string][]price.Line{}}
	lines, bySandbox, labelled := sums{}, sums{}, map[string]int{}
	var calls price.USD
	for _, s := range priced {
		spend.Total, calls = spend.Total.Plus(s.Cost.Total), calls.Plus(s.Metering.Usage.ModelCalls)
		bySandbox.add(s.ID, s.Cost.Total)
		for _, line := range s.Cost.Lines {
			lines.add(line.Name, line.USD)
		}
		for key := range s.Labels {
			labelled[key]++
		}
		if !slices.Contains(spend.Cards, s.Cost.Card) {
			spend.Cards = append(spend.Cards, s.Cost.Card)
		}
	}
	keys := slices.SortedFunc(maps.Keys(labelled), func(a, b string) int { return cmp.Or(labelled[b]-labelled[a], cmp.Compare(a, b)) })
	for _, key := range first(keys, maxLabels) {
		byValue := sums{}
		for _, s := range priced {
			byValue.add(cmp.Or(s.Labels[key], NoLabel), s.Cost.Total)
		}
		spend.ByLabel[key] = byValue.lines()
	}
	spend.Lines, spend.BySandbox, spend.Models = lines.lines(), bySandbox.lines(), modelsBeside(spend.Total, calls)
	if len(priced) > 1 {
		spend.Advice = adviceForAll(priced)
	}
	return spend
}
