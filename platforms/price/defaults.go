package price

import (
	"fmt"
	"slices"
	"strings"
)

// Defaults are a collector's own settings, for sandboxes that show no provider or size. The zero value has only the built-in cards.
type Defaults struct {
	// Own are its cards, of which the first is the default. One takes the place of a built-in card of its name.
	Own  []*Card
	Size Size
}

// Cards returns all that can be named, each name once.
func (d Defaults) Cards() (cards []*Card) {
	for _, card := range slices.Concat(d.Own, Builtins()) {
		if cardNamed(cards, card.Name) == nil {
			cards = append(cards, card)
		}
	}
	return cards
}

func cardNamed(cards []*Card, name string) *Card {
	for _, card := range cards {
		if strings.EqualFold(card.Name, name) {
			return card
		}
	}
	return nil
}

// Card reads no file, so name may come from anyone.
func (d Defaults) Card(name string) (*Card, error) {
	cards := d.Cards()
	if card := cardNamed(cards, strings.TrimSpace(name)); card != nil {
		return card, nil
	}
	names := make([]string, len(cards))
	for i, card := range cards {
		names[i] = card.Name
	}
	return nil, fmt.Errorf("no price card is named %.64q; this collector has %s", name, strings.Join(names, ", "))
}

// cardFor is nil if the provider has no card and there is no default.
func (d Defaults) cardFor(provider string) *Card {
	if card := cardNamed(d.Own, provider); card != nil {
		return card
	} else if card := cardNamed(Builtins(), provider); card != nil || len(d.Own) == 0 {
		return card
	}
	return d.Own[0]
}

// File is what a card was read from, with which Parse makes it again elsewhere.
type File struct {
	// Name has no folder.
	Name string `json:"name"`
	Text []byte `json:"text"`
}
