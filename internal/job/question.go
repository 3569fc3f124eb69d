package job

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/sandprof/sandprof/internal/units"
	"github.com/sandprof/sandprof/window"
)

// Node is what sandboxes are to fit. Its Cores are 0 if they are not to be a bound.
type Node struct {
	MemoryBytes int64   `json:"node_memory_bytes"`
	Cores       float64 `json:"node_cores,omitempty"`
	// Risk is the share of its time in which a full node may need more memory than it has.
	Risk float64 `json:"risk"`
}

// Question is what is asked of a job. From and To select sandboxes, and the time that density is measured in; 0 is open.
type Question struct {
	Node
	TaskLabel string
	// OnRSS measures density by the workloads' RSS, and not by the whole sandboxes' memory.
	OnRSS    bool
	From, To window.Instant
}

// The names of a question's settings, as flags and as parameters, and their defaults.
const (
	MemoryName = "node-memory"
	CoresName  = "node-cores"
	RiskName   = "oom-risk"
	TaskName   = "task-label"
	BasisName  = "density-on"

	DefaultMemory = "256GiB"
	DefaultRisk   = "1%"
	DefaultTask   = "task"
	DefaultBasis  = "sandbox"
	RSSBasis      = "rss"
)

// ParseQuestion reads settings as people type them. An error starts with the name of one.
func ParseQuestion(setting func(name string) string) (q Question, err error) {
	const leastMemory, leastRisk, mostRisk = 1 << 20, 1e-6, 0.25
	q.TaskLabel = cmp.Or(setting(TaskName), DefaultTask)
	memory, risk := cmp.Or(setting(MemoryName), DefaultMemory), cmp.Or(setting(RiskName), DefaultRisk)
	if q.MemoryBytes, err = units.ParseBytes(memory); err != nil {
		return q, fmt.Errorf("%s: %w", MemoryName, err)
	} else if q.MemoryBytes < leastMemory {
		return q, fmt.Errorf("%s: %.64q is only %s; write a unit, as in 512GiB", MemoryName, memory, units.Bytes(q.MemoryBytes))
	}
	if q.Risk, err = units.ParseShare(risk); err != nil {
		return q, fmt.Errorf("%s: %w", RiskName, err)
	} else if q.Risk < leastRisk*0.999 || q.Risk > mostRisk {
		return q, fmt.Errorf("%s: %.64q is not from 0.0001%% to 25%%", RiskName, risk)
	}
	if cores := setting(CoresName); cores != "" {
		if q.Cores, err = strconv.ParseFloat(strings.TrimSpace(cores), 64); err != nil || !(q.Cores > 0) || math.IsInf(q.Cores, 0) {
			return q, fmt.Errorf("%s: %.64q is not a number above 0", CoresName, cores)
		}
	}
	basis := strings.ToLower(cmp.Or(setting(BasisName), DefaultBasis))
	if q.OnRSS = basis == RSSBasis; !q.OnRSS && basis != DefaultBasis {
		return q, fmt.Errorf("%s: %.64q is neither sandbox nor rss", BasisName, basis)
	}
	if strings.Contains(q.TaskLabel, "=") {
		return q, fmt.Errorf("%s: %.64q is not the key of a label; leave out the = and the value", TaskName, q.TaskLabel)
	}
	return q, nil
}

// RiskText writes the risk in full, however small it is.
func (n Node) RiskText() string {
	return strconv.FormatFloat(math.Round(n.Risk*1e10)/1e8, 'f', -1, 64) + "%"
}
