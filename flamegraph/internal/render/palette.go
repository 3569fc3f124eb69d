package render

import (
	"cmp"
	"hash/fnv"
	"math"
	"slices"

	"github.com/sandprof/sandprof/flamegraph/internal/tree"
	"github.com/sandprof/sandprof/internal/origin"
	"github.com/sandprof/sandprof/window"
)

// tone is one fill, in each theme. All take the theme's text colour.
type tone struct {
	Light string `json:"light"`
	Dark  string `json:"dark"`
}

// swatch is an entry of the legend: a meaning and the tones that have it.
type swatch struct {
	Label string `json:"label"`
	Tones []tone `json:"tones"`
}

// palette lists a graph's colours by meaning.
type palette []swatch

// paint picks a tone from a palette.
type paint struct{ swatch, tone int }

// The swatches of kindPalette.
const (
	kindProgram = iota
	kindUser
	kindLibrary
	kindUnknown
	kindWaiting
)

// kindPalette has several tones of a kind so that neighbouring files can be told apart.
var kindPalette = palette{
	kindProgram: {"Program", []tone{{"#c4bcf5", "#554aa3"}}},
	kindUser:    {"User code", []tone{{"#fdba74", "#9a4f17"}, {"#fcc98a", "#8d5a18"}, {"#fbac7e", "#9f4820"}, {"#fbd288", "#866119"}}},
	kindLibrary: {"Library code", []tone{{"#a3dbd2", "#1e635c"}, {"#b0dfe4", "#215d6b"}, {"#b4e2c9", "#28624c"}, {"#a8d3e6", "#285775"}}},
	kindUnknown: {"Stack unknown", []tone{{"#dfe2e7", "#3a404b"}}},
}

var wallPalette = append(slices.Clip(kindPalette), swatch{"Waiting", []tone{{"#8fb9f3", "#275aad"}}})

// The swatches of diffPalette.
const (
	changeLess = iota
	changeNone
	changeMore
)

// diffPalette has its tones in order of growing change.
var diffPalette = palette{
	changeLess: {"Less", []tone{{"#cfe0f5", "#31476a"}, {"#b0cef5", "#2c508c"}, {"#8fb9f3", "#275aad"}, {"#6ea4f0", "#2263cc"}}},
	changeNone: {"Within 5%", kindPalette[kindUnknown].Tones},
	changeMore: {"More", []tone{{"#f6d7d4", "#603a40"}, {"#f7bab3", "#80383a"}, {"#f59b92", "#a03634"}, {"#f17c72", "#bd332e"}}},
}

// noticeableChange is the share of its value by which a frame must differ to be coloured.
const noticeableChange = 0.05

func (p *Profile) palette() palette {
	if p.Base != nil {
		return diffPalette
	}
	if p.Measure == Wall {
		return wallPalette
	}
	return kindPalette
}

// painter returns a function that colours the node at the end of a stack.
func (p *Profile) painter() func(stack []window.Frame, node *tree.Node) paint {
	if p.Base != nil {
		return func(_ []window.Frame, node *tree.Node) paint { return paintChange(node.Total) }
	}
	byFile := map[string]paint{}
	return func(stack []window.Frame, node *tree.Node) paint {
		switch frame := node.Frame; {
		case p.Measure == Wall && frame.Function == window.FrameWaiting:
			return paint{swatch: kindWaiting}
		case len(stack) == 2 && frame.Function == FrameSampled:
			return paint{swatch: kindProgram}
		case frame.Function == window.FrameKernel:
			return paint{swatch: kindLibrary}
		case origin.IsUnknown(frame):
			return paint{swatch: kindUnknown}
		case len(stack) == 1:
			return paint{swatch: kindProgram}
		default:
			if _, ok := byFile[frame.File]; !ok {
				byFile[frame.File] = paintFile(frame.File)
			}
			return byFile[frame.File]
		}
	}
}

func paintFile(path string) paint {
	kind := kindUser
	if origin.IsLibrary(path) {
		kind = kindLibrary
	}
	hash := fnv.New32a()
	hash.Write([]byte(path))
	return paint{kind, int(hash.Sum32()>>8) % len(kindPalette[kind].Tones)}
}

// paintChange is deepest for a frame that is in only one of the two profiles.
func paintChange(weight tree.Weight) paint {
	change := math.Abs(float64(weight.Value-weight.Base.Value)) / float64(max(weight.Value, weight.Base.Value, 1))
	if change <= noticeableChange {
		return paint{swatch: changeNone}
	}
	direction := changeNone + cmp.Compare(weight.Value, weight.Base.Value)
	return paint{direction, int(math.Ceil(change*float64(len(diffPalette[direction].Tones)))) - 1}
}
