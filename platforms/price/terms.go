package price

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/sandprof/sandprof/internal/units"
)

// Given is the origin of a figure that the user gave.
const Given = "given"

// Size is what a sandbox was provisioned with, or asked for. A figure that is unknown is 0.
type Size struct {
	VCPUs       float64 `json:"vcpus,omitempty"`
	MemoryBytes int64   `json:"memory_bytes,omitempty"`
	DiskBytes   int64   `json:"disk_bytes,omitempty"`
	// These say where each figure came from.
	VCPUsFrom  string `json:"vcpus_from,omitempty"`
	MemoryFrom string `json:"memory_from,omitempty"`
	DiskFrom   string `json:"disk_from,omitempty"`
}

// Or returns s, with the figures that it lacks taken from other.
func (s Size) Or(other Size) Size {
	if s.VCPUs == 0 {
		s.VCPUs, s.VCPUsFrom = other.VCPUs, other.VCPUsFrom
	}
	if s.MemoryBytes == 0 {
		s.MemoryBytes, s.MemoryFrom = other.MemoryBytes, other.MemoryFrom
	}
	if s.DiskBytes == 0 {
		s.DiskBytes, s.DiskFrom = other.DiskBytes, other.DiskFrom
	}
	return s
}

// ParseSize reads a size as people type it. Each text may be empty.
func ParseSize(vcpus, memory, disk string) (size Size, err error) {
	const mostVCPUs, leastBytes = 1 << 16, 1_000_000
	if vcpus != "" {
		if size.VCPUs, err = units.ParseCPUs(vcpus); err != nil {
			return Size{}, fmt.Errorf("vcpus: %w", err)
		} else if size.VCPUsFrom = Given; size.VCPUs <= 0 || size.VCPUs > mostVCPUs {
			return Size{}, fmt.Errorf("vcpus: %q is not above 0 and at most %d", vcpus, mostVCPUs)
		}
	}
	bytes := func(name, text string) (int64, string, error) {
		if text == "" {
			return 0, "", nil
		}
		n, err := units.ParseBytes(text)
		if err == nil && n < leastBytes {
			err = fmt.Errorf("%q is under 1 MB; add a unit such as MiB or GiB", text)
		}
		if err != nil {
			return 0, "", fmt.Errorf("%s: %w", name, err)
		}
		return n, Given, nil
	}
	if size.MemoryBytes, size.MemoryFrom, err = bytes("memory", memory); err == nil {
		size.DiskBytes, size.DiskFrom, err = bytes("disk", disk)
	}
	return size, err
}

// Terms are the card and the size that the user chose. What they lack is taken from each sandbox, and then from Defaults.
type Terms struct {
	Card     *Card
	Size     Size
	Defaults Defaults
}

// Cards returns all that a workload can be priced on. The chosen one takes the place of any other of its name.
func (t Terms) Cards() []*Card {
	if t.Card == nil {
		return t.Defaults.Cards()
	}
	return Defaults{Own: append([]*Card{t.Card}, t.Defaults.Own...)}.Cards()
}

// Bill prices a sandbox whose provider and size were detected so. An error says why it cannot be, and names the flags that would help.
func (t Terms) Bill(provider string, detected Size, usage *Usage) (Bill, error) {
	size := t.Size.Or(detected).Or(t.Defaults.Size)
	if card := cmp.Or(t.Card, t.Defaults.cardFor(provider)); card != nil {
		return card.Bill(size, usage)
	}
	_, flags := size.lacks(true, true)
	why := "the provider is unknown"
	if provider != "" {
		why = fmt.Sprintf("there is no price card for %q", provider)
	}
	return Bill{}, errors.New(why + ": give " + strings.Join(append([]string{"--price CARD"}, flags...), " "))
}

// lacks names those of the wanted figures that are unknown, and their flags.
func (s Size) lacks(vcpus, memory bool) (figures, flags []string) {
	if vcpus && s.VCPUs <= 0 {
		figures, flags = append(figures, "vCPU count"), append(flags, "--vcpus N")
	}
	if memory && s.MemoryBytes <= 0 {
		figures, flags = append(figures, "memory size"), append(flags, "--memory SIZE")
	}
	return figures, flags
}

// sizeError is that of a card which bills by figures that are unknown.
type sizeError struct {
	card           string
	figures, flags []string
}

func (e *sizeError) Error() string {
	return fmt.Sprintf("%s bills by the sandbox's %s, which could not be detected: give %s", e.card, strings.Join(e.figures, " and "), strings.Join(e.flags, " "))
}

// Setting names the first of those that would help.
func (e *sizeError) Setting() string { return strings.TrimPrefix(strings.Fields(e.flags[0])[0], "--") }

// check refuses what the card's model cannot price.
func (c *Card) check(size Size, u *Usage) error {
	billsUsedCPU := c.Model == ActiveCPU || c.Model == PeakMemory
	figures, flags := size.lacks(rate(c.cpu) > 0 && !billsUsedCPU, c.Model == MemoryTiers || rate(c.memory) > 0 && c.Model != PeakMemory)
	switch {
	case len(figures) > 0:
		return &sizeError{c.Name, figures, flags}
	case billsUsedCPU && u.Seconds > 0 && u.CPU.UnknownSeconds >= u.Seconds:
		return fmt.Errorf("%s bills the CPU that was used, which was not measured", c.Name)
	case c.Model == PeakMemory && u.Seconds > 0 && u.Memory.Basis == "":
		return fmt.Errorf("%s bills the memory that was used, which was not measured", c.Name)
	case c.Model == MemoryTiers && size.MemoryBytes > c.tiers[len(c.tiers)-1].bytes:
		return fmt.Errorf("%s has no tier that holds %s", c.Name, units.Bytes(size.MemoryBytes))
	}
	return nil
}

func rate(r *float64) float64 { return *cmp.Or(r, new(float64)) }
