package render

import (
	"encoding/json"
	"io"

	"github.com/sandprof/sandprof/window"
)

// speedscopeSchema identifies the format; nothing is fetched from it.
const speedscopeSchema = "https://www.speedscope.app/file-format-schema.json"

type speedscopeFile struct {
	Schema   string `json:"$schema"`
	Name     string `json:"name"`
	Exporter string `json:"exporter"`
	Shared   struct {
		Frames []speedscopeFrame `json:"frames"`
	} `json:"shared"`
	Profiles []*speedscopeProfile `json:"profiles"`
}

type speedscopeFrame struct {
	Name string `json:"name"`
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
}

type speedscopeProfile struct {
	Type       string        `json:"type"`
	Name       string        `json:"name"`
	Unit       string        `json:"unit"`
	StartValue int64         `json:"startValue"`
	EndValue   json.Number   `json:"endValue"`
	Samples    [][]int       `json:"samples"`
	Weights    []json.Number `json:"weights"`

	measure Measure
	total   int64
}

func newSpeedscopeProfile(name string, measure Measure) *speedscopeProfile {
	p := &speedscopeProfile{Type: "sampled", Name: name, Unit: measures[measure].unit, Samples: [][]int{}, Weights: []json.Number{}, measure: measure}
	if measure == Cost {
		p.Name, p.Unit = name+" (estimate in US dollars)", "none"
	}
	return p
}

func (p *speedscopeProfile) add(stack []int, weight int64) {
	if weight > 0 {
		p.Samples = append(p.Samples, stack)
		p.Weights = append(p.Weights, p.measure.number(weight))
		p.total += weight
		p.EndValue = p.measure.number(p.total)
	}
}

// Speedscope writes speedscope's own format. It has no diff, so a diff becomes
// a file of two profiles, the base second.
func Speedscope(w io.Writer, p *Profile) error {
	file := speedscopeFile{Schema: speedscopeSchema, Name: p.title(), Exporter: "sandprof"}
	file.Shared.Frames = []speedscopeFrame{}
	current := newSpeedscopeProfile(p.Source.name(), p.Measure)
	file.Profiles = append(file.Profiles, current)
	var base *speedscopeProfile
	if p.Base != nil {
		base = newSpeedscopeProfile("base: "+p.Base.name(), p.Measure)
		file.Profiles = append(file.Profiles, base)
	}

	indexes := map[window.Frame]int{}
	for stack, weight := range p.shown().Stacks() {
		sample := make([]int, len(stack))
		for depth, frame := range stack {
			if _, ok := indexes[frame]; !ok {
				indexes[frame] = len(file.Shared.Frames)
				file.Shared.Frames = append(file.Shared.Frames, speedscopeFrame{frame.Function, frame.File, frame.Line})
			}
			sample[depth] = indexes[frame]
		}
		current.add(sample, weight.Value)
		if base != nil {
			base.add(sample, weight.Base.Value)
		}
	}
	return json.NewEncoder(w).Encode(file)
}
