// Package price turns what a sandbox used into an estimate of its bill.
//
// A Usage holds no price, and usages add up. A Card and a Size make a Bill of one.
package price

import (
	"embed"
	"fmt"
	"hash/crc32"
	"path"
	"strings"
	"sync"

	"github.com/sandprof/sandprof/internal/settings"
)

// Model is a way of billing.
type Model string

// The models.
const (
	// Provisioned bills the sandbox's vCPUs and memory for each second that it runs.
	Provisioned Model = "provisioned"
	// ActiveCPU bills the CPU that was used, and the sandbox's memory for each second that it runs.
	ActiveCPU Model = "active-cpu"
	// MemoryTiers bills the smallest tier that holds the sandbox's memory, for each second that it runs.
	MemoryTiers Model = "memory-tiers"
	// ActiveTime bills the sandbox's memory for each second that it is not on standby.
	ActiveTime Model = "active-time"
	// RequestOrUse bills, in each second, the greater of what was asked for and what was used.
	RequestOrUse Model = "request-or-use"
	// PeakMemory bills the CPU that was used and, in each second, the most memory that was used so far.
	PeakMemory Model = "peak-memory"
)

// Card is a provider's prices at one date. Only Parse, Load and Builtins make a usable one.
type Card struct {
	Name  string `json:"card"`
	Model Model  `json:"model"`
	// Date is a day or a month, as in 2026-10-07 or 2026-10.
	Date   string `json:"card_date"`
	Source string `json:"card_source,omitempty"`
	// SecondHand means that the rates are not from the provider's own page.
	SecondHand bool `json:"second_hand"`

	// The rates are in dollars for a vCPU-second, a byte-second or a byte, and nil where the card has none.
	cpu, memory, disk, egress *float64
	freeDisk, leastMemory     int64
	standbyAfter              float64
	// tiers and memorySizes have the smallest first.
	tiers       []tier
	memorySizes []int64
	leftOut     []string
	file        File
}

type tier struct {
	bytes     int64
	perSecond float64
}

//go:embed cards/*.card
var files embed.FS

var builtin struct {
	once  sync.Once
	cards []*Card
}

// Builtins returns the cards that come with sandprof, in the order of their names. They are shared: do not change them.
func Builtins() []*Card {
	builtin.once.Do(func() {
		entries, _ := files.ReadDir("cards") // it is embedded
		for _, entry := range entries {
			text, _ := files.ReadFile(path.Join("cards", entry.Name()))
			card, err := Parse(entry.Name(), text)
			if err != nil {
				panic(err)
			}
			builtin.cards = append(builtin.cards, card)
		}
	})
	return builtin.cards
}

// builtinNamed returns the card of a provider. It reads no file, so name may come from anyone.
func builtinNamed(name string) (*Card, error) {
	var names []string
	for _, card := range Builtins() {
		if strings.EqualFold(card.Name, strings.TrimSpace(name)) {
			return card, nil
		}
		names = append(names, card.Name)
	}
	if near := settings.Nearest(name[:min(len(name), longestName)], names); near != "" {
		return nil, fmt.Errorf("no price card is named %.64q; did you mean %q?", name, near)
	}
	return nil, fmt.Errorf("no price card is named %.64q; the cards are %s", name, strings.Join(names, ", "))
}

// Text returns the file of a card that comes with sandprof.
func Text(name string) ([]byte, error) {
	card, err := builtinNamed(name)
	if err != nil {
		return nil, err
	}
	return files.ReadFile("cards/" + card.Name + ".card")
}

// Load returns the card that comes with sandprof under a name, or else the one in the file of that name.
func Load(nameOrPath string) (*Card, error) {
	card, unknown := builtinNamed(nameOrPath)
	if unknown == nil {
		return card, nil
	}
	text, err := settings.Load(nameOrPath)
	switch {
	case err == nil:
		return Parse(nameOrPath, text)
	case strings.ContainsAny(nameOrPath, `./\`):
		return nil, fmt.Errorf("price card: %w", err)
	default:
		return nil, unknown
	}
}

// Title is how a figure names its card: "modal, rates of 2026-11, second-hand".
func (c *Card) Title() string {
	if c.SecondHand {
		return c.Name + ", rates of " + c.Date + ", second-hand"
	}
	return c.Name + ", rates of " + c.Date
}

// Checksum differs once a card's file has been edited, also where its name and date are the same.
func (c *Card) Checksum() uint32 { return crc32.ChecksumIEEE(c.file.Text) }

// File returns what the card was read from. Do not change its text.
func (c *Card) File() File { return c.file }

// MemorySizes returns the sizes, the smallest first, that the card sells. It is empty if it sells any.
func (c *Card) MemorySizes() (sizes []int64) {
	for _, t := range c.tiers {
		sizes = append(sizes, t.bytes)
	}
	return append(sizes, c.memorySizes...)
}
