package clickhouse

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/sandprof/sandprof/collector/internal/store"
	"github.com/sandprof/sandprof/collector/internal/store/clickhouse/wire"
	"github.com/sandprof/sandprof/window"
)

// A description is names and values, each after a byte that UTF-8 never uses, so that SQL can find one.
// The first of a name counts, so a host's description before a guest's overrides it.
const (
	beforeName, beforeValue = "\xff", "\xfe"
	labelPrefix             = "label:"
)

func labelOf(name, value string) string { return name + beforeValue + value }

func describe(s *window.Sandbox) string {
	var text strings.Builder
	for _, pair := range [...][2]string{{"tier", s.Tier}, {"runtime", s.Runtime}, {"provider", s.Provider}, {"cpus", strings.TrimPrefix(strconv.Itoa(s.CPUs), "0")}} {
		if pair[1] != "" {
			text.WriteString(beforeName + pair[0] + beforeValue + pair[1])
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Labels)) {
		text.WriteString(beforeName + labelPrefix + labelOf(name, s.Labels[name]))
	}
	return text.String()
}

func described(id, text string) window.Sandbox {
	s := window.Sandbox{ID: id, Labels: map[string]string{}}
	for _, pair := range slices.Backward(strings.Split(text, beforeName)) {
		switch name, value, _ := strings.Cut(pair, beforeValue); name {
		case "tier":
			s.Tier = value
		case "runtime":
			s.Runtime = value
		case "provider":
			s.Provider = value
		case "cpus":
			s.CPUs, _ = strconv.Atoi(value) // we wrote it
		default:
			if label, isLabel := strings.CutPrefix(name, labelPrefix); isLabel {
				s.Labels[label] = value
			}
		}
	}
	return s
}

// groupIn is the value by which a description is grouped.
func groupIn(description wire.SQL, by store.Grouping) wire.SQL {
	name := "tier"
	if by.Label != "" {
		name = labelPrefix + by.Label
	} else if by.Provider {
		name = "provider"
	}
	return wire.Format("splitByChar(?, splitByString(?, ?)[2])[1]", beforeName, beforeName+name+beforeValue, description)
}
