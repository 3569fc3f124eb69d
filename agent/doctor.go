package agent

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/sandprof/sandprof/adaptive"
	"github.com/sandprof/sandprof/internal/units"
	"github.com/sandprof/sandprof/window"
)

// diagnosis is what Doctor prints. docs/doctor.md describes its JSON.
type diagnosis struct {
	// OK means that data would arrive on every export.
	OK           bool   `json:"ok"`
	ID           string `json:"id"`
	Tier         string `json:"tier"`
	Runtime      string `json:"runtime,omitempty"`
	TierSign     string `json:"tier_sign,omitempty"`
	Provider     string `json:"provider,omitempty"`
	ProviderSign string `json:"provider_sign,omitempty"`

	IdleWindowSeconds    float64 `json:"idle_window_seconds,omitempty"`
	FlushIntervalSeconds float64 `json:"flush_interval_seconds"`
	DeadlineSeconds      float64 `json:"deadline_seconds,omitempty"`

	Stacks   []check  `json:"stacks"`
	Memory   []check  `json:"memory"`
	Exports  []check  `json:"exports"`
	Warnings []string `json:"warnings"`
}

// check is one source or export, with how it works or why it does not.
type check struct {
	Name   string `json:"name"`
	OK     bool   `json:"ok"`
	Detail string `json:"detail"`
}

func checkOf(name, how string, err error) check {
	if err != nil {
		return check{name, false, err.Error()}
	}
	return check{name, true, how}
}

// Doctor profiles a test program, delivers the result on each export, and writes what it
// found. Its error says that data would not arrive. The program must first have called RunSampler.
func Doctor(config Config, out io.Writer, asJSON bool) error {
	p := here(&config)
	d := diagnosis{
		ID: p.sandbox.ID, Tier: p.sandbox.Tier, Runtime: p.sandbox.Runtime, Provider: p.provider.Name, ProviderSign: p.providerSign,
		IdleWindowSeconds: p.idleWindow.Seconds(), FlushIntervalSeconds: adaptive.FlushInterval(p.idleWindow).Seconds(), Warnings: []string{},
	}
	if d.Tier == string(p.Tier) {
		d.TierSign = p.Sign
	}
	if len(p.ends) > 0 {
		d.DeadlineSeconds = p.ends[0].Seconds()
	}
	profile, failure := probePatiently(config)
	if failure == nil {
		d.Stacks, d.Memory = profile.stackChecks(), profile.memoryChecks()
	} else {
		d.Stacks, d.Memory = []check{checkOf("all", "", failure)}, []check{checkOf("all", "", failure)}
		profile.Window = &window.Window{}
	}
	d.Stacks = slices.Concat(d.Stacks, checkKernel(config), checkPtrace(config), checkNode(config), checkJVM(config), checkUploads(config))
	if err := d.tryExports(&config, &p, profile.Window); err != nil {
		return err
	}
	var failed []string
	for _, c := range d.Exports {
		if !c.OK {
			failed = append(failed, c.Name)
		}
	}
	if len(failed) > 0 {
		failure = errors.New("data would not arrive by " + strings.Join(failed, " or "))
	}
	d.OK = failure == nil
	if asJSON {
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return cmp.Or(encoder.Encode(d), failure)
	}
	_, err := io.WriteString(out, d.text(&p))
	return cmp.Or(err, failure)
}

func (p probed) stackChecks() []check {
	direct, hook := check{Name: "Python, from memory"}, check{Name: "Python, through the hook", Detail: p.whyNoHook}
	if p.python == "" {
		direct.Detail = "there is no python3 on the PATH to try"
		hook.Detail = cmp.Or(hook.Detail, "there is no python3 on the PATH to try")
		return []check{direct, hook}
	}
	direct.Detail = p.whyNot(window.TopicStacks, p.python+" gave no stack; docs/python.md lists the interpreters that do")
	for _, source := range slices.Sorted(maps.Values(p.Agent.StackSources)) {
		if strings.Contains(source, "hook") {
			direct.Detail = "permission to read its memory was denied, or the sandbox offers no way; the hook stands in"
		} else if p.Agent.Samples > 0 {
			direct.OK, direct.Detail = true, source
		}
	}
	if hook.OK = p.whyNoHook == ""; hook.OK {
		hook.Detail = "loaded, for allocation stacks and where memory cannot be read"
	}
	return []check{direct, hook}
}

func (p probed) memoryChecks() (checks []check) {
	for _, figure := range [...]struct {
		name  string
		gauge *window.Gauge
		topic window.Topic
	}{
		{"RSS", p.Memory.RSS, ""},
		{"PSS", p.Memory.PSS, window.TopicPSS},
		{"heap held", p.Memory.Heap, window.TopicHeap},
		{"heap in use", p.Memory.Live, window.TopicLiveHeap},
		{"sandbox", p.Memory.Sandbox, window.TopicSandboxMemory},
	} {
		c := check{Name: figure.name, Detail: p.whyNot(figure.topic, p.whyNot(window.TopicHeap, "it could not be read for the test program"))}
		if c.OK = figure.gauge != nil; c.OK {
			c.Detail = "from " + figure.gauge.Source
		} else if figure.topic == window.TopicLiveHeap && p.python == "" {
			c.Detail = "there is no python3 on the PATH to try"
		}
		checks = append(checks, c)
	}
	whyNot := p.whyNot(window.TopicOOM, "")
	return append(checks, check{"OOM kills", whyNot == "", cmp.Or(whyNot, "counted by the kernel")})
}

func (d *diagnosis) text(p *place) string {
	var out strings.Builder
	row := func(name, text string) { fmt.Fprintf(&out, "%-10s%s\n", name, text) }
	bySign := func(text, sign string) string {
		if sign == "" {
			return text
		}
		return text + ", told by " + sign
	}
	row("Sandbox", d.ID)
	row("Tier", bySign(strings.TrimSuffix(d.Tier+" ("+d.Runtime+")", " ()"), d.TierSign))
	row("Provider", bySign(cmp.Or(d.Provider, "none; --provider names one"), d.ProviderSign))
	flushes := "at least every " + units.Duration(adaptive.FlushInterval(p.idleWindow))
	if p.idleWindow > 0 {
		flushes += ", for an idle window of " + units.Duration(p.idleWindow)
	}
	if len(p.ends) > 0 {
		flushes += ", and before a deadline in " + units.Duration(p.ends[0])
	}
	row("Flushes", flushes)
	for _, section := range [...]struct {
		title, no string
		checks    []check
	}{{"Stacks", "no", d.Stacks}, {"Memory", "no", d.Memory}, {"Exports", "FAIL", d.Exports}} {
		out.WriteString("\n" + section.title + "\n")
		for _, c := range section.checks {
			fmt.Fprintf(&out, "  %-6s%-26s%s\n", map[bool]string{true: "ok", false: section.no}[c.OK], c.Name, c.Detail)
		}
	}
	for _, warning := range d.Warnings {
		out.WriteString("\n! " + warning + "\n")
	}
	return out.String()
}
