package main

import (
	"errors"
	"strings"
	"testing"
)

func TestVerdicts(t *testing.T) {
	ours, bare, peer, absent := &trial{}, &trial{}, &trial{}, &trial{}
	outcomes := map[*trial]*outcome{
		ours:   {rounds: [][]float64{{3}, {9}, {4}}},
		bare:   {rounds: [][]float64{{1}, {1}, {1}}},
		peer:   {rounds: [][]float64{{10}, {10}, {10}}},
		absent: {err: errors.New("needs it")},
	}
	net := figure{trial: ours, less: bare}
	var table strings.Builder
	err := writeTable(&table, []row{
		{what: "a", unit: " ms", ours: net, limit: 3},
		{what: "b", unit: "%", ours: net, peers: []figure{{label: "P", trial: peer}}, limit: 0.25, relative: true},
		{what: "c", unit: "%", ours: net, peers: []figure{{label: "P", trial: absent}}, limit: 5, relative: true},
		{what: "d", unit: "x", ours: figure{trial: ours, over: peer}, untargeted: true},
	}, outcomes)

	want := `| a | 3 ms (2 to 8) |  | at most 3 ms | met |
| b | 3% (2 to 8); 0.3x (0.2 to 0.8) | P 10% | at most 0.25x P's | **missed** |
| c | 3% (2 to 8) | P - | at most 5x P's | not measured |
| d | 0.4x (0.3 to 0.9) |  | none |  |
`
	if !strings.HasSuffix(table.String(), want) || !errors.Is(err, outcomes[absent].err) {
		t.Errorf("got error %v and\n%s\nwant the peer's error and\n%s", err, &table, want)
	}
}
